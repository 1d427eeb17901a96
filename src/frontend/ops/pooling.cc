#include "frontend/ops/pooling.h"

#include <limits>

#include "frontend/ops/indexing.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/reductions.h"
#include "frontend/ops/rounding.h"
#include "frontend/ops/windows.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

int rank_of(const Pooling& pooling) {
  return static_cast<int>(pooling.window.size() + pooling.bins.size());
}

/// Each bin's first element, and the one after its last.
std::pair<Value, Value> bin_bounds(const Value& like, const Index& length, const Index& bins) {
  const auto number = [&](const Index& size) { return size_scalar(like, size); };
  const Value scaled_start = Builder::of(like).iota(bins) * number(length);
  const Value start = scaled_start / number(max(bins, 1));
  return {start, (scaled_start + number(length + bins - 1)) / number(max(bins, 1))};
}

/// The number of elements in each bin, if all bins provably have the same number.
std::optional<Index> even_bin_size(const Index& length, const Index& bins) {
  return bins == 0 ? std::nullopt : divide_exactly(length, bins);
}

Value adaptive_taps(Value x, const Shape& bins, const Operand& fill) {
  const int rank = static_cast<int>(bins.size());
  const int first = x.rank() - rank;
  std::vector<int> order = axis_range(0, first + 2 * rank);
  for (int i = 0; i < rank; ++i) {
    const int axis = first + 2 * i;
    order[first + i] = axis + 1;
    order[first + rank + i] = axis;
    const Index length = x.dim(axis);
    if (const auto size = even_bin_size(length, bins[i])) {
      x = reshape_axes(x, axis, axis + 1, {bins[i], *size});
      continue;
    }
    const auto [start, stop] = bin_bounds(x, length, bins[i]);
    const Value tap =
        append_axes(start, 1) + Builder::of(x).iota(ceil_div(length, max(bins[i], 1)) + 1);
    const Value last = append_axes(stop - 1, 1);
    const Value is_inside = append_axes(less_equal(tap, last), x.rank() - axis - 1);
    x = where(is_inside, take(x, minimum(tap, last), axis), fill);
  }
  return transpose(x, order);
}

Value pooled_sums(const Value& x, const Pooling& pooling) {
  const std::vector<int> axes = pooled_axes(x, pooling);
  return squeeze(reduce_sum(pooled_taps(x, pooling, 0), axes), axes);
}

/// For each window along one axis, how many of its taps lie from `low` up to `high`.
Value taps_between(const Value& like, const WindowAxis& along, const Index& low,
                   const Index& high) {
  const auto number = [&](const Index& size) { return size_scalar(like, size); };
  if (prove_at_most(low, -along.before) && overhang(along, high) == 0) return number(along.size);
  const Value start = Builder::of(like).iota(along.count) * number(along.stride);
  const auto taps_below = [&](const Index& bound) {
    const Value reach = maximum(number(bound + along.before + along.dilation - 1) - start, 0);
    return minimum(reach / number(along.dilation), number(along.size));
  };
  return taps_below(high) - taps_below(low);
}

Value taps_in_bins(const Value& like, const Index& length, const Index& bins) {
  if (const auto size = even_bin_size(length, bins)) return size_scalar(like, *size);
  const auto [start, stop] = bin_bounds(like, length, bins);
  return stop - start;
}

/// For each result of an average pool over `lengths`, how many elements it averages.
Value tap_counts(const Value& like, const Shape& lengths, const Pooling& pooling,
                 bool counts_padding) {
  const auto along_one = [&](size_t i) {
    if (!pooling.bins.empty()) return taps_in_bins(like, lengths[i], pooling.bins[i]);
    const WindowAxis& along = pooling.window[i];
    return counts_padding ? taps_between(like, along, -along.before, lengths[i] + along.after)
                          : taps_between(like, along, 0, lengths[i]);
  };
  const DType dtype = arithmetic_type(like.dtype());
  Value counts = Builder::of(like).integer_scalar(dtype, 1);
  for (size_t i = 0; i < lengths.size(); ++i) {
    const Value counted = cast(along_one(i), dtype);
    counts = append_axes(counts, 1) * counted;
  }
  return counts;
}

}  // namespace

std::vector<int> pooled_axes(const Value& x, const Pooling& pooling) {
  return axis_range(x.rank() - rank_of(pooling), x.rank());
}

Value pooled_taps(const Value& x, const Pooling& pooling, const Operand& fill) {
  if (!pooling.bins.empty()) return adaptive_taps(x, pooling.bins, fill);
  Window window = pooling.window;
  const Shape lengths = lengths_of(x, window);
  for (size_t i = 0; pooling.ceil_mode && i < window.size(); ++i) {
    WindowAxis& along = window[i];
    const Index needed = overhang(along, lengths[i]);
    along.after = needed.constant() ? needed : along.after + along.stride - 1;
  }
  return windows(x, window, fill);
}

Picked max_pool(const Value& x, const Pooling& pooling, const PeakRules& rules) {
  const std::vector<int> axes = pooled_axes(x, pooling);
  const Operand lowest = is_float(x.dtype()) ? Operand(-kInfinity) : lowest_integer(x.dtype());
  const Value taps = pooled_taps(x, pooling, rules.padding ? *rules.padding : lowest);
  const Value peak =
      rules.first_takes_gradient ? first_maximum(taps, axes) : reduce_max(taps, axes);
  const Value peaks = squeeze(peak, axes);

  const Shape counted = sizes_from(x, rules.indexes_whole_tensor ? 0 : axes[0]);
  const Value offsets = reshape(Builder::of(x).iota(product(counted)), counted);
  const Value places = pooled_taps(offsets, pooling, std::numeric_limits<int64_t>::max());
  return {peaks, squeeze(place_of_peak(taps, peak, places, axes, rules.nan), axes)};
}

Value average_pool(const Value& x, const Pooling& pooling, bool counts_padding,
                   const std::optional<Value>& divisor) {
  const Shape lengths = sizes_from(x, x.rank() - rank_of(pooling));
  const Value counts = divisor ? *divisor : tap_counts(x, lengths, pooling, counts_padding);
  return rounded_once(x, [&](const Value& v) {
    const Value sums = pooled_sums(v, pooling);
    return sums / cast(counts, v.dtype());
  });
}

Value average_pool_gradient(const Value& gradient, const Shape& lengths, const Pooling& pooling,
                            bool counts_padding, const std::optional<Value>& divisor) {
  const Value counts = divisor ? *divisor : tap_counts(gradient, lengths, pooling, counts_padding);
  return rounded_once(gradient, [&](const Value& v) {
    const Value shares = v / cast(counts, v.dtype());
    // An adaptive pool's gradient is the same pool with its input and output lengths exchanged: bin
    // i holds element j exactly when, in that pool, bin j holds element i.
    if (!pooling.bins.empty()) return pooled_sums(shares, {.bins = lengths});
    const std::vector<int> axes = pooled_axes(v, pooling);
    Shape shape = v.shape();
    const Shape sizes = extended({}, pooling.window, &WindowAxis::size);
    shape.insert(shape.begin() + axes[0], sizes.begin(), sizes.end());
    return overlap_add(broadcast_to(unsqueeze(shares, axes), shape), pooling.window, lengths);
  });
}

}  // namespace braze
