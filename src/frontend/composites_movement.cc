#include <algorithm>
#include <numeric>

#include "frontend/composites.h"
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

/// `index` counted from the front of an axis, given that a negative one counts from the end.
Index from_front(const Index& index, const Index& size) {
  if (prove_nonnegative(index)) return index;
  if (prove_at_most(index, -1)) return index + size;
  const Index is_negative = min(max(-index, 0), 1);
  return index + size * is_negative;
}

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

}  // namespace

std::vector<int> axis_range(int first, int last) {
  std::vector<int> axes(std::max(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

std::vector<int> normalize_axes(const std::vector<int>& axes, int rank) {
  std::vector<int> result;
  for (int given : axes) {
    const int axis = normalize_axis(given, rank);
    if (std::ranges::count(result, axis) != 0) refuse("axis {} is named twice", axis);
    result.push_back(axis);
  }
  return result;
}

Value size_scalar(const Value& like, const Index& size) {
  return Builder::of(like).sizes({size}, {});
}

Value arange(const Model& model, const Dim& length) { return Builder::of(model).iota(length); }

Value positions(const Value& x, int axis) {
  axis = normalize_axis(axis, x.rank());
  return append_axes(Builder::of(x).iota(x.dim(axis)), x.rank() - axis - 1);
}

Index exact_quotient(const Value& like, const Index& size, const Index& divisor) {
  if (divisor != 0) {
    if (const auto quotient = divide_exactly(size, divisor)) return *quotient;
  }
  SizeFacts& facts = facts_of(like);
  const std::string what = fmt::format("{} to be a multiple of {}", size, divisor);
  if (!facts.assume(divisor - 1, what) || !facts.assume(-(size % divisor), what)) {
    refuse("{} is not a multiple of {}", size, divisor);
  }
  return size / divisor;
}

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

Value pad(const Value& x, int axis, const Dim& before, const Dim& after, Border border) {
  Value kept = crop(x, axis, before, after);
  if (prove_at_most(before, 0) && prove_at_most(after, 0)) return kept;
  const Index size = kept.dim(axis);
  if (!facts_of(x).assume(size - 1, "an element to pad with"))
    refuse("cannot extend an empty axis");

  const Value position =
      Builder::of(x).iota(max(before, 0) + size + max(after, 0)) - size_scalar(x, max(before, 0));
  const Value last = size_scalar(x, size - 1);
  switch (border) {
    case Border::Edge:
      return take(kept, clamp(position, 0, last), axis);
    case Border::Reflect:
      return take(kept, last - abs(abs(position) % maximum(2 * last, 1) - last), axis);
    case Border::Wrap:
      // A negative remainder is an index from the end, which is the right element too.
      return take(kept, position % size_scalar(x, size), axis);
  }
  internal_error("unknown border");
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

Value take(const Value& x, const Value& indices, int axis) {
  axis = normalize_axis(axis, x.rank());

  // One index that sizes decide needs no look-up: it is a view.
  const auto known = Builder::of(x).contents(indices);
  if (known && known->size() == 1 && is_integer(indices.dtype())) {
    const Index size = x.dim(axis);
    const Index start = from_front(known->front(), size);
    const std::string what =
        fmt::format("index {} to be within a size of {}", known->front(), size);
    if (!facts_of(x).assume(start, what) || !facts_of(x).assume(size - 1 - start, what)) {
      refuse("index {} is out of range for a size of {}", known->front(), size);
    }
    return reshape_axes(slice(x, axis, start, 1), axis, axis + 1, indices.shape());
  }

  Shape shape;
  std::vector<Subscript> subscripts;
  for (int source = 0; source < x.rank(); ++source) {
    if (source == axis) {
      subscripts.emplace_back(append_axes(indices, x.rank() - axis - 1));
      for (const Index& size : indices.shape()) shape.push_back(size);
    } else {
      subscripts.emplace_back(static_cast<int>(shape.size()));
      shape.push_back(x.dim(source));
    }
  }
  return gather(x, subscripts, shape);
}

Value take_along_axis(const Value& x, const Value& indices, int axis) {
  if (indices.rank() != x.rank()) {
    refuse("indices {} must have the rank of the data {}", to_string(indices.shape()),
           to_string(x.shape()));
  }
  const std::vector<int> axes = axis_range(0, x.rank());
  std::vector<Subscript> subscripts(axes.begin(), axes.end());
  subscripts[normalize_axis(axis, x.rank())] = indices;
  return gather(x, subscripts, indices.shape());
}

}  // namespace braze
