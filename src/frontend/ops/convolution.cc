#include "frontend/ops/convolution.h"

#include <algorithm>

#include "frontend/builder/private_primitives.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/phases.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "frontend/ops/windows.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

/// Adds `count` axes of size 1 before `axis`.
Value with_unit_axes(const Value& x, int axis, int count) {
  return unsqueeze(x, axis_range(axis, axis + count));
}

/// With one input channel in a group, and fewer filters for it than this, a convolution reuses too
/// little to be a matrix product.
constexpr int64_t kFewestFilters = 8;

/// Sums `a * b` over `axes`, for depthwise convolutions.
Value sum_of_products(const Value& a, const Value& b, const std::vector<int>& axes) {
  return rounded_once(
      a, [&](const Value& v) { return squeeze(reduce_sum(v * widen(b), axes), axes); });
}

/// The windows over `x`, as `[batch, groups, channels in a group, *sizes, *counts]`.
Value patches(const Value& x, const Window& window, const Index& groups) {
  return windows(grouped(x, 1, groups), window, 0);
}

/// A convolution as `[batch, groups, outputs in a group, *counts]`: a product of the windows and
/// the filters, over the channels and the taps.
Value product_of_windows(const Value& x, const Value& filters, const Window& window) {
  const int rank = rank_of(window);
  const Index inputs = exact_quotient(x, x.dim(1), filters.dim(0));
  std::vector<ViewAxis> view = {{filters.dim(0), 1, inputs}, {x.dim(0), 0, 1}};
  for (int i = 0; i < rank; ++i) view.push_back({window[i].count, 2 + i, window[i].stride});
  view.push_back({inputs, 1, 1});
  for (int i = 0; i < rank; ++i) view.push_back({window[i].size, 2 + i, window[i].dilation});
  const Value sums =
      contract(strided(padded(x, 2, window, 0), view), move_axis(filters, 1, rank + 2), rank + 1);
  std::vector<int> order = {1, 0, 2 + rank};
  for (int axis : axis_range(2, 2 + rank)) order.push_back(axis);
  return transpose(sums, order);
}

/// A transposed convolution of any window: what each input adds to each tap, summed where taps
/// meet.
Value overlapped_taps(const Value& y, const Value& weight, const Window& window,
                      const Index& groups, const Shape& sizes) {
  const int rank = rank_of(window);
  const Value sources = grouped(y, 1, groups);
  const Value filters = grouped(weight, 0, groups);
  const Value taps = filters.dim(1) == 1 ? with_unit_axes(sources, 3, rank) *
                                               append_axes(squeeze(filters, {1}), rank)
                                         : matmul(swap_axes(merge_axes(filters, 2, 3 + rank), 1, 2),
                                                  merge_axes(sources, 3, 3 + rank));
  const Shape shape = extended({y.dim(0), groups * weight.dim(1)}, window, &WindowAxis::size);
  return overlap_add(reshape(taps, extended(shape, window, &WindowAxis::count)), window, sizes);
}

/// Drops the taps that meet only padding wherever the window is, as most of a dilated filter's do
/// on a small image.
void drop_idle_taps(const Value& x, Value& weight, Window& window) {
  for (int i = 0; i < rank_of(window); ++i) {
    WindowAxis& along = window[i];
    const Index travel = (along.count - 1) * along.stride;
    const Index past_end = (along.size - 1) * along.dilation - along.before - x.dim(2 + i) + 1;
    const auto idle = [&](const Index& gap, const Index& padding) {
      const Index taps = min(ceil_div(gap, along.dilation), padding / along.dilation);
      return std::max<int64_t>(taps.constant().value_or(0), 0);
    };
    const int64_t first = idle(along.before - travel, along.before);
    const int64_t last = idle(past_end, along.after);
    if (first + last == 0 || !prove_at_most(first + last + 1, along.size)) continue;
    along.size = along.size - first - last;
    along.before = along.before - first * along.dilation;
    along.after = along.after - last * along.dilation;
    weight = slice(weight, 2 + i, first, along.size);
  }
}

void check_ranks(const Value& a, const Value& b, const Window& window) {
  if (a.rank() != rank_of(window) + 2 || b.rank() != a.rank()) {
    refuse("a convolution over {} axes needs operands of rank {}, but got {} and {}", window.size(),
           window.size() + 2, to_string(a.shape()), to_string(b.shape()));
  }
}

Rule convolution_rule(const Window& window, const Index& groups) {
  return [=](const Backward& at) {
    const Value& x = at.operands[0];
    Gradients gradients(2);
    if (at.wanted[0]) {
      gradients[0] =
          transposed_convolution(at.seed, at.operands[1], window, groups, lengths_of(x, window));
    }
    if (at.wanted[1]) gradients[1] = convolution_weight_gradient(x, at.seed, window, groups);
    return gradients;
  };
}

Rule transposed_convolution_rule(Window window, const Index& groups, const Shape& lengths) {
  for (int i = 0; i < rank_of(window); ++i) {
    WindowAxis& along = window[i];
    along.after = overhang(along, lengths.at(i));
  }
  return [=](const Backward& at) {
    Gradients gradients(2);
    if (at.wanted[0]) gradients[0] = convolution(at.seed, at.operands[1], window, groups);
    if (at.wanted[1])
      gradients[1] = convolution_weight_gradient(at.seed, at.operands[0], window, groups);
    return gradients;
  };
}

Shape nonnegative(const Value& like, Shape lengths) {
  for (Index& length : lengths) {
    const std::string what = fmt::format("a result of size {} not to be negative", length);
    if (!Builder::of(like).facts().assume(length, what)) refuse("it needs {}", what);
    length = max(length, 0);
  }
  return lengths;
}

}  // namespace

Shape filter_sizes(const Value& x, const Value& weight, const Index& groups) {
  if (x.rank() < 3 || weight.rank() != x.rank() ||
      !Builder::of(x).facts().assume_equal(x.dim(1), weight.dim(1) * groups)) {
    refuse("the weight {} does not fit the input {} with group = {}", to_string(weight.shape()),
           to_string(x.shape()), groups);
  }
  return sizes_from(weight, 2);
}

Shape transposed_filter_sizes(const Value& x, const Value& weight) {
  if (x.rank() < 3 || weight.rank() != x.rank() ||
      !Builder::of(x).facts().assume_equal(x.dim(1), weight.dim(0))) {
    refuse("the weight {} does not fit the input {}", to_string(weight.shape()),
           to_string(x.shape()));
  }
  return sizes_from(weight, 2);
}

Value convolution(const Value& x, const Value& weight, const Window& window, const Index& groups) {
  check_ranks(x, weight, window);
  const int rank = rank_of(window);
  Value taps = weight;
  Window live = window;
  drop_idle_taps(x, taps, live);
  const Value filters = grouped(taps, 0, groups);
  const bool is_depthwise =
      exact_quotient(x, x.dim(1), groups) == 1 && !prove_at_most(kFewestFilters, filters.dim(1));
  const Value result = is_depthwise ? sum_of_products(patches(x, live, groups),
                                                      append_axes(squeeze(filters, {2}), rank),
                                                      axis_range(3, 3 + rank))
                                    : product_of_windows(x, filters, live);
  const Shape shape = extended({x.dim(0), weight.dim(0)}, window, &WindowAxis::count);
  return with_derivative(reshape(result, shape), {x, weight}, convolution_rule(window, groups));
}

Value transposed_convolution(const Value& y, const Value& weight, const Window& window,
                             const Index& groups, const Shape& lengths) {
  check_ranks(y, weight, window);
  const Shape sizes = nonnegative(y, lengths);
  const auto by_phases = convolve_phases(y, weight, window, groups, sizes);
  const Value x = by_phases ? *by_phases : overlapped_taps(y, weight, window, groups, sizes);
  return with_derivative(x, {y, weight}, transposed_convolution_rule(window, groups, sizes));
}

Value convolution_weight_gradient(const Value& x, const Value& y, const Window& window,
                                  const Index& groups) {
  check_ranks(x, y, window);
  const int rank = rank_of(window);
  const Value taps = patches(x, window, groups);
  const Value sources = grouped(y, 1, groups);
  const Shape shape = extended({y.dim(1), taps.dim(2)}, window, &WindowAxis::size);
  if (taps.dim(2) == 1) {
    std::vector<int> axes = axis_range(3 + rank, taps.rank());
    axes.push_back(0);
    return reshape(sum_of_products(taps, with_unit_axes(sources, 3, rank), axes), shape);
  }
  // A convolution of `x` by `y`, in which the batch and the channels have changed places.
  const Index inputs = taps.dim(2);
  std::vector<ViewAxis> view = {{groups, 1, inputs}, {inputs, 1, 1}};
  for (int i = 0; i < rank; ++i) view.push_back({window[i].size, 2 + i, window[i].dilation});
  view.push_back({x.dim(0), 0, 1});
  for (int i = 0; i < rank; ++i) view.push_back({window[i].count, 2 + i, window[i].stride});
  const Value sums = contract(strided(padded(x, 2, window, 0), view),
                              move_axis(swap_axes(sources, 0, 1), 2, rank + 2), rank + 1);
  return reshape(move_axis(sums, rank + 2, 1), shape);
}

Value with_bias(const Value& y, const std::optional<Value>& bias) {
  if (!bias) return y;
  if (bias->rank() != 1 || !Builder::of(y).facts().assume_equal(bias->dim(0), y.dim(1))) {
    refuse("the bias {} does not give one value for each of {} filters", to_string(bias->shape()),
           y.dim(1));
  }
  return y + append_axes(*bias, y.rank() - 2);
}

}  // namespace braze
