#include "frontend/ops/movement.h"

#include <algorithm>
#include <numeric>

#include "braze/ops.h"
#include "frontend/builder/builder.h"
#include "frontend/ops/positions.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

SizeFacts& facts_of(const Value& x) { return Builder::of(x).facts(); }

Shape with_size(Shape shape, int axis, const Index& size) {
  shape[axis] = size;
  return shape;
}

/// Exporters write "to the end" as a bound near the limits of int64. No tensor is that long.
constexpr int64_t kEndless = int64_t{1} << 62;

/// A slice's `bound` counted from the front. It may still lie outside the axis.
Index slice_bound(const Index& bound, const Index& size) {
  if (const auto number = bound.constant()) {
    if (*number >= kEndless) return size;
    if (*number <= -kEndless) return -1;
  }
  return from_front(bound, size);
}

/// Removes what negative padding amounts ask for.
Value crop(const Value& x, int axis, const Index& before, const Index& after) {
  const Index start = max(-before, 0);
  return slice(x, axis, start, x.dim(axis) - start - max(-after, 0));
}

Value as_scalar(const Operand& operand, const Value& like) {
  Builder& builder = Builder::of(like);
  if (const auto* real = std::get_if<double>(&operand)) {
    return builder.real_scalar(like.dtype(), *real);
  }
  if (const auto* integer = std::get_if<int64_t>(&operand)) {
    return builder.integer_scalar(like.dtype(), *integer);
  }
  return reshape(std::get<Value>(operand), {});
}

/// The `count` elements that `border` puts before the start of `axis`, which is not empty. They are
/// a view of `x` unless they may span it more than once.
Value beyond_start(const Value& x, int axis, const Index& count, Border border) {
  const Index size = x.dim(axis);
  const Value position = Builder::of(x).iota(count) - size_scalar(x, count);
  const Value last = size_scalar(x, size - 1);
  switch (border) {
    case Border::Edge:
      return broadcast_to(slice(x, axis, 0, 1), with_size(x.shape(), axis, count));
    case Border::Reflect:
      if (count == 1 || prove_at_most(count, size - 1))
        return slice(x, axis, min(count, size - 1), count, -1);
      return take(x, last - abs(-position % maximum(2 * last, 1) - last), axis);
    case Border::Wrap:
      if (prove_at_most(count, max(size, 1))) return slice(x, axis, size - count, count);
      // A negative remainder is an index from the end, which is the right element too.
      return take(x, position % size_scalar(x, size), axis);
  }
  internal_error("unknown border");
}

}  // namespace

Value reshape_axes(const Value& x, int first, int last, const Shape& sizes) {
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + last), sizes.begin(),
               sizes.end());
  return reshape(x, shape);
}

Value merge_axes(const Value& x, int first, int last) {
  const Shape shape = x.shape();
  return reshape_axes(x, first, last, {product(std::span(shape).subspan(first, last - first))});
}

Value filled(const Value& like, const Shape& shape, double number) {
  return broadcast_to(as_scalar(number, like), shape);
}

Value reversed(const Value& x, int axis) {
  return slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1);
}

Value move_axis(const Value& x, int source, int place) {
  std::vector<int> order = axis_range(0, x.rank());
  order.erase(order.begin() + source);
  order.insert(order.begin() + place, source);
  return transpose(x, order);
}

Value at_position(const Value& x, int axis, const Index& position) {
  return squeeze(slice(x, axis, position, 1), {axis});
}

Value stack(const std::vector<Value>& parts, int axis) {
  std::vector<Value> slabs = parts;
  for (Value& slab : slabs) slab = unsqueeze(slab, {axis});
  return concat(slabs, axis);
}

Value grouped(const Value& x, int axis, const Index& groups) {
  return reshape_axes(x, axis, axis + 1, {groups, exact_quotient(x, x.dim(axis), groups)});
}

Value append_axes(const Value& x, int count) {
  return reshape_axes(x, x.rank(), x.rank(), Shape(count, Dim(1)));
}

Value squeeze(const Value& x, const std::vector<int>& axes) {
  const std::vector<int> removed = normalize_axes(axes, x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(removed, axis) == 0) {
      shape.push_back(x.dim(axis));
    } else if (!facts_of(x).assume_equal(x.dim(axis), 1)) {
      refuse("cannot squeeze axis {} of {}: its size is not 1", axis, to_string(x.shape()));
    }
  }
  return reshape(x, shape);
}

Value unsqueeze(const Value& x, const std::vector<int>& axes) {
  std::vector<int> inserted = normalize_axes(axes, x.rank() + static_cast<int>(axes.size()));
  std::ranges::sort(inserted);
  Shape shape = x.shape();
  for (int axis : inserted) shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Value swap_axes(const Value& x, int a, int b) {
  std::vector<int> order = axis_range(0, x.rank());
  std::swap(order[normalize_axis(a, x.rank())], order[normalize_axis(b, x.rank())]);
  return transpose(x, order);
}

Value slice_between(const Value& x, int axis, const Index& start, const Index& stop, int64_t step) {
  if (step == 0) refuse("a slice's step cannot be 0");
  step = std::clamp(step, -kEndless, kEndless);
  const Index size = x.dim(axis);
  const Index from = slice_bound(start, size);
  const Index to = slice_bound(stop, size);
  if (step < 0) {
    const Index first = min(max(from, 0), size - 1);
    return slice(x, axis, first, ceil_div(max(first - max(to, -1), 0), -step), step);
  }
  // This is min(to, size) - max(from, 0), multiplied out so that equal lengths get equal forms:
  // x[1:] and x[:-1] are both max(size - 1, 0) long.
  const Index span = max(min(min(to - from, to), min(size - from, size)), 0);
  return slice(x, axis, min(max(from, 0), size), ceil_div(span, step), step);
}

std::vector<Value> split(const Value& x, int axis, const std::vector<Dim>& sizes) {
  if (!facts_of(x).assume_equal(std::accumulate(sizes.begin(), sizes.end(), Index()),
                                x.dim(axis))) {
    refuse("cannot split a size of {} into {}", x.dim(axis), to_string(sizes));
  }
  std::vector<Value> pieces;
  Index start;
  for (const Index& size : sizes) {
    pieces.push_back(slice(x, axis, start, size));
    start = start + size;
  }
  return pieces;
}

Value pad(const Value& x, int axis, const Dim& before, const Dim& after, const Operand& fill) {
  axis = normalize_axis(axis, x.rank());
  std::vector<Value> parts;
  const auto add_filler = [&](const Index& amount) {
    if (prove_at_most(amount, 0)) return;
    parts.push_back(broadcast_to(as_scalar(fill, x), with_size(x.shape(), axis, max(amount, 0))));
  };
  add_filler(before);
  parts.push_back(x);
  add_filler(after);
  // Cropping comes last, because it may reach into the filler at the other end.
  return crop(concat(parts, axis), axis, before, after);
}

Value pad_with_own(const Value& x, int axis, const Dim& before, const Dim& after, Border border) {
  Value kept = crop(x, axis, before, after);
  if (prove_at_most(before, 0) && prove_at_most(after, 0)) return kept;
  const Index size = kept.dim(axis);
  if (!facts_of(x).assume(size - 1, "an element to pad with"))
    refuse("cannot extend an empty axis");

  axis = normalize_axis(axis, x.rank());
  std::vector<Value> parts = {kept};
  if (!prove_at_most(before, 0))
    parts.insert(parts.begin(), beyond_start(kept, axis, max(before, 0), border));
  if (!prove_at_most(after, 0))
    parts.push_back(
        reversed(beyond_start(reversed(kept, axis), axis, max(after, 0), border), axis));
  return concat(parts, axis);
}

Value tile(const Value& x, const std::vector<Dim>& repeats) {
  if (std::ssize(repeats) != x.rank()) {
    refuse("cannot tile {} by {}: the ranks differ", to_string(x.shape()), to_string(repeats));
  }
  Shape spaced, repeated, merged;
  for (int axis = 0; axis < x.rank(); ++axis) {
    spaced.insert(spaced.end(), {1, x.dim(axis)});
    repeated.insert(repeated.end(), {repeats[axis], x.dim(axis)});
    merged.push_back(repeats[axis] * x.dim(axis));
  }
  return reshape(broadcast_to(reshape(x, spaced), repeated), merged);
}

}  // namespace braze
