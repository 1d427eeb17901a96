#include "frontend/composites_windows.h"

#include <algorithm>

#include "ir/diagnostics.h"

namespace braze {
namespace {

int rank_of(const Window& window) { return static_cast<int>(window.size()); }

/// `shape`, and then one field of each of the window's axes.
Shape extended(Shape shape, const Window& window, Index WindowAxis::* field) {
  for (const WindowAxis& along : window) shape.push_back(along.*field);
  return shape;
}

/// Splits `axis` into `[groups, the rest]`.
Value grouped(const Value& x, int axis, const Index& groups) {
  return reshape_axes(x, axis, axis + 1, {groups, exact_quotient(x, x.dim(axis), groups)});
}

/// Adds `count` axes of size 1 before `axis`.
Value with_unit_axes(const Value& x, int axis, int count) {
  return unsqueeze(x, axis_range(axis, axis + count));
}

/// With one channel in a group, a matrix product would have a side of 1 and copy every window.
Value sum_of_products(const Value& a, const Value& b, const std::vector<int>& axes) {
  return rounded_once(
      a, [&](const Value& v) { return squeeze(reduce_sum(v * widen(b), axes), axes); });
}

/// `[batch, groups, channels in a group, *sizes, *counts]`
Value patches(const Value& x, const Window& window, const Index& groups) {
  return windows(grouped(x, 1, groups), window, 0);
}

/// Moves axis `from` to the end.
Value moved_last(const Value& x, int from) {
  std::vector<int> order = axis_range(0, x.rank());
  std::rotate(order.begin() + from, order.begin() + from + 1, order.end());
  return transpose(x, order);
}

Value padded(Value x, int first, const Window& window, const Operand& fill) {
  for (const WindowAxis& along : window) {
    if (along.before != 0 || along.after != 0) x = pad(x, first, along.before, along.after, fill);
    ++first;
  }
  return x;
}

/// A convolution as `[batch, groups, outputs in a group, *counts]`. It is computed with the
/// channels last, where a window is a few dense runs that a product can read in place.
Value product_over_channels(const Value& x, const Value& filters, const Window& window) {
  const int rank = rank_of(window);
  const Index inputs = exact_quotient(x, x.dim(1), filters.dim(0));
  std::vector<ViewAxis> view = {{filters.dim(0), rank + 1, inputs}, {x.dim(0), 0, 1}};
  for (int i = 0; i < rank; ++i) view.push_back({window[i].count, 1 + i, window[i].stride});
  for (int i = 0; i < rank; ++i) view.push_back({window[i].size, 1 + i, window[i].dilation});
  view.push_back({inputs, rank + 1, 1});
  const Value taps = strided(padded(moved_last(x, 1), 1, window, 0), view);
  const Value sums = dot(merge_axes(taps, 2 + rank, taps.rank()),
                         swap_axes(merge_axes(moved_last(filters, 2), 2, 3 + rank), 1, 2));
  std::vector<int> order = {1, 0, 2 + rank};
  for (int axis : axis_range(2, 2 + rank)) order.push_back(axis);
  return transpose(sums, order);
}

void check_ranks(const Value& a, const Value& b, const Window& window) {
  if (a.rank() != rank_of(window) + 2 || b.rank() != a.rank()) {
    refuse("a convolution over {} axes needs operands of rank {}, but got {} and {}", window.size(),
           window.size() + 2, to_string(a.shape()), to_string(b.shape()));
  }
}

/// `overlap_add` along one axis, whose taps lie along `tap_axis` and windows along `window_axis`.
/// Each element looks for its taps, so no two writes meet and the order of a sum is fixed.
Value overlap_add_along(const Value& taps, int tap_axis, int window_axis, const WindowAxis& along,
                        const Index& length) {
  Shape shape = taps.shape();
  shape[window_axis] = length;
  const auto number = [&](const Index& size) { return size_scalar(taps, size); };
  const auto position = [&](int axis) {
    return append_axes(Builder::of(taps).iota(shape[axis]), taps.rank() - axis - 1);
  };
  const Value start =
      position(window_axis) + number(along.before) - position(tap_axis) * number(along.dilation);
  const Value nearest = minimum(maximum(start, 0) / number(along.stride), number(along.count - 1));

  const std::vector<int> axes = axis_range(0, taps.rank());
  std::vector<Subscript> subscripts(axes.begin(), axes.end());
  subscripts[window_axis] = nearest;
  const Value found =
      where(equal(nearest * number(along.stride), start), gather(taps, subscripts, shape), 0);
  return squeeze(reduce_sum(found, {tap_axis}), {tap_axis});
}

/// The sizes of the axes of `x` that `window` slides over.
Shape lengths_of(const Value& x, const Window& window) {
  const Shape shape = x.shape();
  return {shape.end() - rank_of(window), shape.end()};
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
    const Index last = (along.count - 1) * along.stride + (along.size - 1) * along.dilation;
    along.after = max(last + 1 - along.before - lengths.at(i), 0);
  }
  return [=](const Backward& at) {
    Gradients gradients(2);
    if (at.wanted[0]) gradients[0] = convolution(at.seed, at.operands[1], window, groups);
    if (at.wanted[1])
      gradients[1] = convolution_weight_gradient(at.seed, at.operands[0], window, groups);
    return gradients;
  };
}

}  // namespace

Value windows(const Value& x, const Window& window, const Operand& fill) {
  const int first = x.rank() - rank_of(window);

  std::vector<ViewAxis> view;
  for (int axis : axis_range(0, first)) view.push_back({x.dim(axis), axis, 1});
  for (int axis : axis_range(first, x.rank())) {
    const WindowAxis& along = window[axis - first];
    view.insert(view.begin() + axis, {along.size, axis, along.dilation});
    view.push_back({along.count, axis, along.stride});
  }
  const Value whole = padded(x, first, window, fill);
  Window unpadded = window;
  for (WindowAxis& along : unpadded) along.before = along.after = 0;
  return with_derivative(strided(whole, view), {whole}, [unpadded](const Backward& at) {
    return Gradients{overlap_add(at.seed, unpadded, lengths_of(at.operands[0], unpadded))};
  });
}

Value overlap_add(const Value& taps, const Window& window, const Shape& lengths) {
  const int rank = rank_of(window);
  const int first = taps.rank() - 2 * rank;
  return rounded_once(taps, [&](Value sums) {
    // Each step removes a tap axis, which brings the next pair to the same two places.
    for (int i = 0; i < rank; ++i) {
      sums = overlap_add_along(sums, first, first + rank, window[i], lengths.at(i));
    }
    return sums;
  });
}

Value convolution(const Value& x, const Value& weight, const Window& window, const Index& groups) {
  check_ranks(x, weight, window);
  const int rank = rank_of(window);
  const Value filters = grouped(weight, 0, groups);
  const Value result =
      exact_quotient(x, x.dim(1), groups) == 1
          ? sum_of_products(patches(x, window, groups), append_axes(squeeze(filters, {2}), rank),
                            axis_range(3, 3 + rank))
          : product_over_channels(x, filters, window);
  const Shape shape = extended({x.dim(0), weight.dim(0)}, window, &WindowAxis::count);
  return with_derivative(reshape(result, shape), {x, weight}, convolution_rule(window, groups));
}

Value transposed_convolution(const Value& y, const Value& weight, const Window& window,
                             const Index& groups, const Shape& lengths) {
  check_ranks(y, weight, window);
  const int rank = rank_of(window);
  const Value sources = grouped(y, 1, groups);
  const Value filters = grouped(weight, 0, groups);
  const Value taps = filters.dim(1) == 1 ? with_unit_axes(sources, 3, rank) *
                                               append_axes(squeeze(filters, {1}), rank)
                                         : matmul(swap_axes(merge_axes(filters, 2, 3 + rank), 1, 2),
                                                  merge_axes(sources, 3, 3 + rank));
  const Shape shape = extended({y.dim(0), groups * weight.dim(1)}, window, &WindowAxis::size);
  const Value x =
      overlap_add(reshape(taps, extended(shape, window, &WindowAxis::count)), window, lengths);
  return with_derivative(x, {y, weight}, transposed_convolution_rule(window, groups, lengths));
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
  // `[batch, groups, rows, *counts]` as a matrix for each group, with a column for each window.
  const auto matrices = [&](const Value& v) {
    return merge_axes(transpose(merge_axes(v, 3, 3 + rank), {1, 2, 0, 3}), 2, 4);
  };
  return reshape(dot(matrices(sources), swap_axes(matrices(merge_axes(taps, 2, 3 + rank)), 1, 2)),
                 shape);
}

}  // namespace braze
