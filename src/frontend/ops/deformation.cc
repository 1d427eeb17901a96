#include "frontend/ops/deformation.h"

#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/resampling.h"
#include "frontend/ops/rounding.h"

namespace braze {

Value affine_grid(const Value& matrices, const Shape& lengths, bool aligns_corners) {
  const int rank = static_cast<int>(lengths.size());
  return rounded_once(matrices, [&](const Value& m) {
    const auto column = [&](int j) {
      return unsqueeze(at_position(m, 2, j), axis_range(1, rank + 1));
    };
    Value points = column(rank);
    for (int axis = 0; axis < rank; ++axis) {
      const Index& length = lengths[axis];
      const Value twice = 2 * Builder::of(m).iota(length) - size_scalar(m, length - 1);
      const Value span = size_scalar(m, aligns_corners ? max(length - 1, 1) : length);
      const Value unit = cast(twice, m.dtype()) / cast(span, m.dtype());
      // A point lists its coordinates from the last axis to the first.
      points = points + append_axes(unit, rank - axis) * column(rank - 1 - axis);
    }
    return points;
  });
}

Value deformable_convolution(const Value& x, const Value& weight, const Window& window,
                             const Index& groups, const Value& offsets,
                             const std::optional<Value>& mask, const Index& offset_groups) {
  const int rank = rank_of(window);
  const Shape counts = extended({}, window, &WindowAxis::count);
  // `[batch * offset_groups, *sizes, parts, *counts]`.
  const auto by_tap = [&](const Value& v, int parts) {
    Shape shape = extended({x.dim(0) * offset_groups}, window, &WindowAxis::size);
    shape.emplace_back(parts);
    return reshape(widen(v), extended(shape, window, &WindowAxis::count));
  };
  return rounded_once(x, [&](const Value& images) {
    std::vector<Coordinates> at;
    for (int i = 0; i < rank; ++i) {
      const Value shift = at_position(by_tap(offsets, rank), rank + 1, i);
      const Value place = positions(shift, 1 + i) * size_scalar(x, window[i].dilation) +
                          positions(shift, 1 + rank + i) * size_scalar(x, window[i].stride) -
                          size_scalar(x, window[i].before);
      at.push_back(cast(place, shift.dtype()) + shift);
    }
    Value taps = sampled_at(merge_axes(grouped(images, 1, offset_groups), 0, 2), at,
                            {.mode = "linear", .padding = "zeros", .aligns_corners = true});
    if (mask) taps = taps * move_axis(by_tap(*mask, 1), rank + 1, 1);

    const Value filters = merge_axes(grouped(widen(weight), 0, groups), 2, 3 + rank);
    const Value columns = reshape(taps, {x.dim(0), groups, filters.dim(2), product(counts)});
    return reshape(matmul(filters, columns),
                   extended({x.dim(0), weight.dim(0)}, window, &WindowAxis::count));
  });
}

}  // namespace braze
