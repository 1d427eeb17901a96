#include "frontend/ops/windows.h"

#include "frontend/builder/private_primitives.h"
#include "frontend/ops/indexing.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

/// `overlap_add` along one axis, whose taps lie along `tap_axis` and windows along `window_axis`.
/// Each element gathers its own taps, so no writes collide and the order of each sum is fixed.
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

  const std::vector<Subscript> subscripts = along_axis(taps, nearest, window_axis);
  const Value found =
      where(equal(nearest * number(along.stride), start), gather(taps, subscripts, shape), 0);
  return squeeze(reduce_sum(found, {tap_axis}), {tap_axis});
}

}  // namespace

Index span_of(const WindowAxis& along) { return (along.size - 1) * along.dilation + 1; }

Index reach_of(const WindowAxis& along) {
  return (along.count - 1) * along.stride + span_of(along);
}

Index overhang(const WindowAxis& along, const Index& length) {
  return max(reach_of(along) - along.before - length, 0);
}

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

Shape extended(Shape shape, const Window& window, Index WindowAxis::* field) {
  for (const WindowAxis& along : window) shape.push_back(along.*field);
  return shape;
}

Shape lengths_of(const Value& x, const Window& window) {
  return sizes_from(x, x.rank() - rank_of(window));
}

Value padded(const Value& x, int first, const Window& window, const Operand& fill) {
  Value result = x;
  for (const WindowAxis& along : window) {
    if (along.before != 0 || along.after != 0)
      result = pad(result, first, along.before, along.after, fill);
    ++first;
  }
  return result;
}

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
    // Each step removes a tap axis, which shifts the next tap and window axes to the same numbers.
    for (int i = 0; i < rank; ++i) {
      sums = overlap_add_along(sums, first, first + rank, window[i], lengths.at(i));
    }
    return sums;
  });
}

Value columns_to_image(const Value& columns, const Window& window, const Shape& lengths) {
  const Index taps = product(extended({}, window, &WindowAxis::size));
  const Shape front = {columns.dim(0), exact_quotient(columns, columns.dim(1), taps)};
  const Shape shape =
      extended(extended(front, window, &WindowAxis::size), window, &WindowAxis::count);
  return overlap_add(reshape(columns, shape), window, lengths);
}

}  // namespace braze
