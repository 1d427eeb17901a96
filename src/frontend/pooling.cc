#include "frontend/pooling.h"

#include "ir/diagnostics.h"

namespace braze {
namespace {

constexpr int kFirstSpatialAxis = 2;

/// How far the last window reaches beyond the end of `length` elements.
Index overhang(const WindowAxis& along, const Index& length) {
  return max((along.count - 1) * along.stride + span_of(along) - along.before - length, 0);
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

}  // namespace

Index span_of(const WindowAxis& along) { return (along.size - 1) * along.dilation + 1; }

void pad_to_cover(WindowAxis& along, const Index& length, bool odd_after) {
  along.count = ceil_div(length, along.stride);
  along.before = 0;
  const Index total = overhang(along, length);
  along.before = odd_after ? total / 2 : ceil_div(total, 2);
  along.after = total - along.before;
}

Index window_count(const Value& like, const WindowAxis& along, const Index& length,
                   bool ceil_mode) {
  const Index padded = along.before + length + along.after;
  Index last_start = padded - span_of(along);
  if (ceil_mode) last_start = min(last_start + along.stride, along.before + length) - 1;
  const std::string what =
      fmt::format("a window of {} to fit in a padded size of {}", span_of(along), padded);
  if (!Builder::of(like).facts().assume(last_start, what)) refuse("it needs {}", what);
  return last_start / along.stride + 1;
}

Value pooled_taps(const Value& x, Window window, bool ceil_mode, const Operand& fill) {
  for (int axis = kFirstSpatialAxis; ceil_mode && axis < x.rank(); ++axis) {
    WindowAxis& along = window[axis - kFirstSpatialAxis];
    const Index needed = overhang(along, x.dim(axis));
    along.after = needed.constant() ? needed : along.after + along.stride - 1;
  }
  return windows(x, window, fill);
}

Value average_pool(const Value& x, const Window& window, bool ceil_mode, bool counts_padding) {
  const std::vector<int> axes = axis_range(kFirstSpatialAxis, x.rank());
  Value divisor = size_scalar(x, 1);
  for (int axis : axes) {
    const WindowAxis& along = window[axis - kFirstSpatialAxis];
    const Value counted = counts_padding
                              ? taps_between(x, along, -along.before, x.dim(axis) + along.after)
                              : taps_between(x, along, 0, x.dim(axis));
    divisor = append_axes(divisor, 1) * counted;
  }
  return rounded_once(x, [&](const Value& v) {
    const Value sums = squeeze(reduce_sum(pooled_taps(v, window, ceil_mode, 0), axes), axes);
    return sums / cast(divisor, v.dtype());
  });
}

Value first_peak(const Value& taps, const Value& peak, const Value& places,
                 const std::vector<int>& axes) {
  const Value found = equal(taps, peak) | is_nan(taps);
  return squeeze(reduce_min(where(found, places, kNowhere), axes), axes);
}

}  // namespace braze
