// The type and shape rule of each primitive.

#include "braze/primitives.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "frontend/builder/builder.h"
#include "frontend/builder/plain_size.h"
#include "frontend/builder/private_primitives.h"
#include "ir/diagnostics.h"
#include "ir/dtype.h"

namespace braze {
namespace {

/// A node of `x`'s dtype whose first operand is `x`.
Node derived(Op op, const Value& x, Shape shape) {
  return {
      .op = op, .dtype = x.dtype(), .shape = std::move(shape), .operands = {Builder::of(x).id(x)}};
}

/// Broadcasts `x`, which is already known to fit.
Value stretch(const Value& x, const Shape& shape) {
  Shape padded = x.shape();
  padded.insert(padded.begin(), shape.size() - padded.size(), 1);
  Value aligned = reshape(x, padded);
  Builder& builder = Builder::of(x);
  if (padded == builder.facts().resolve(shape)) return aligned;
  return builder.add(derived(Op::Broadcast, aligned, shape));
}

Value elementwise(Op op, const std::vector<Value>& operands) {
  const Value& last = operands.back();
  Builder& builder = Builder::of(last);
  if (!accepts(op, last.dtype())) refuse("{} does not take {}", info(op).name, type_of(last));
  Node node{.op = op, .dtype = is_comparison(op) ? DType::Bool : last.dtype(), .shape = {}};
  for (const Value& x : operands) node.shape = broadcast_shapes(builder, node.shape, x.shape());
  for (const Value& x : operands) node.operands.push_back(builder.id(stretch(x, node.shape)));
  return builder.add(std::move(node));
}

Value as_value(const Operand& x, Builder& builder, DType dtype) {
  if (const auto* value = std::get_if<Value>(&x)) return *value;
  if (const auto* integer = std::get_if<int64_t>(&x))
    return builder.integer_scalar(dtype, *integer);
  const double number = std::get<double>(x);
  Value scalar = builder.real_scalar(dtype, number);
  if (!is_float(dtype) && builder.node(scalar).tensor.real(0) != number)
    refuse("{} is not a value of {}", number, name_of(dtype));
  return scalar;
}

std::vector<Value> same_type(Op op, const Operand& a, const Operand& b) {
  const Value* typed = std::get_if<Value>(std::holds_alternative<Value>(a) ? &a : &b);
  if (!typed) refuse("{} of two plain numbers has no dtype", info(op).name);
  Builder& builder = Builder::of(*typed);
  std::vector values = {as_value(a, builder, typed->dtype()), as_value(b, builder, typed->dtype())};
  if (values[0].dtype() != values[1].dtype()) {
    refuse("{} needs operands of one dtype, but got {} and {}", info(op).name, type_of(values[0]),
           type_of(values[1]));
  }
  return values;
}

Value binary(Op op, const Operand& a, const Operand& b) {
  return elementwise(op, same_type(op, a, b));
}

Value reduce(Op combiner, const Value& x, const std::vector<int>& axes) {
  if (!accepts(combiner, x.dtype())) refuse("{} does not take {}", info(combiner).name, type_of(x));
  Node node = derived(Op::Reduce, x, x.shape());
  node.combiner = combiner;
  node.axes = normalize_axes(axes, x.rank());
  std::ranges::sort(node.axes);
  for (const int axis : node.axes) node.shape[axis] = 1;
  return axes.empty() ? x : Builder::of(x).add(std::move(node));
}

/// The requirement `slack >= 0`, waived when `count` is 0.
Index unless_empty(const Index& count, const Index& slack) { return max(slack, -count); }

/// Adds to the gather or scatter `node` the subscripts into `x` for each position of `shape`.
Value with_subscripts(Node node, const Value& x, const std::vector<Subscript>& subscripts,
                      const Shape& shape) {
  if (std::ssize(subscripts) != x.rank()) {
    refuse("{} subscripts were given for {}", subscripts.size(), type_of(x));
  }
  Builder& builder = Builder::of(x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (const auto* indices = std::get_if<Value>(&subscripts[axis])) {
      if (!is_integer(indices->dtype()))
        refuse("indices must be integers, not {}", type_of(*indices));
      // A kernel reads element 0 in place of a bad index, so the axis must not be empty.
      if (!builder.facts().assume(unless_empty(product(shape), x.dim(axis) - 1),
                                  fmt::format("{} >= 1, to be indexed", x.dim(axis)))) {
        refuse("axis {} of {} is empty, and cannot be indexed", axis, type_of(x));
      }
      node.axes.push_back(-1);
      node.operands.push_back(builder.id(broadcast_to(*indices, shape)));
    } else {
      const int source =
          normalize_axis(std::get<int>(subscripts[axis]), static_cast<int>(shape.size()));
      if (!builder.facts().assume_at_most(shape[source], x.dim(axis))) {
        refuse("axis {} of {} is shorter than {}", axis, type_of(x), shape[source]);
      }
      node.axes.push_back(source);
    }
  }
  return builder.add(std::move(node));
}

Value scan(Op combiner, const Value& x, int axis) {
  if (!accepts(combiner, x.dtype())) refuse("cannot accumulate {}", type_of(x));
  Node node = derived(Op::Scan, x, x.shape());
  node.axes = {normalize_axis(axis, x.rank())};
  node.combiner = combiner;
  return Builder::of(x).add(std::move(node));
}

}  // namespace

Value operator-(const Value& x) { return elementwise(Op::Neg, {x}); }
Value operator~(const Value& x) { return elementwise(Op::Not, {x}); }
Value abs(const Value& x) { return elementwise(Op::Abs, {x}); }
Value floor(const Value& x) { return elementwise(Op::Floor, {x}); }
Value ceil(const Value& x) { return elementwise(Op::Ceil, {x}); }
Value round(const Value& x) { return elementwise(Op::Round, {x}); }
Value sqrt(const Value& x) { return elementwise(Op::Sqrt, {x}); }
Value exp(const Value& x) { return elementwise(Op::Exp, {x}); }
Value log(const Value& x) { return elementwise(Op::Log, {x}); }
Value tanh(const Value& x) { return elementwise(Op::Tanh, {x}); }
Value erf(const Value& x) { return elementwise(Op::Erf, {x}); }
Value sigmoid(const Value& x) { return elementwise(Op::Sigmoid, {x}); }
Value sin(const Value& x) { return elementwise(Op::Sin, {x}); }
Value cos(const Value& x) { return elementwise(Op::Cos, {x}); }

Value operator+(const Operand& a, const Operand& b) { return binary(Op::Add, a, b); }
Value operator-(const Operand& a, const Operand& b) { return binary(Op::Sub, a, b); }
Value operator*(const Operand& a, const Operand& b) { return binary(Op::Mul, a, b); }
Value operator/(const Operand& a, const Operand& b) { return binary(Op::Div, a, b); }
Value operator%(const Operand& a, const Operand& b) { return binary(Op::Rem, a, b); }
Value pow(const Operand& a, const Operand& b) { return binary(Op::Pow, a, b); }
Value minimum(const Operand& a, const Operand& b) { return binary(Op::Min, a, b); }
Value maximum(const Operand& a, const Operand& b) { return binary(Op::Max, a, b); }
Value operator&(const Operand& a, const Operand& b) { return binary(Op::And, a, b); }
Value operator|(const Operand& a, const Operand& b) { return binary(Op::Or, a, b); }
Value operator^(const Operand& a, const Operand& b) { return binary(Op::Xor, a, b); }
Value operator<<(const Operand& a, const Operand& b) { return binary(Op::Shl, a, b); }
Value operator>>(const Operand& a, const Operand& b) { return binary(Op::Shr, a, b); }
Value equal(const Operand& a, const Operand& b) { return binary(Op::Eq, a, b); }
Value less(const Operand& a, const Operand& b) { return binary(Op::Lt, a, b); }
Value less_equal(const Operand& a, const Operand& b) { return binary(Op::Le, a, b); }

Value where(const Value& condition, const Operand& if_true, const Operand& if_false) {
  if (condition.dtype() != DType::Bool)
    refuse("a condition must be bool, not {}", type_of(condition));
  const std::vector<Value> choices = same_type(Op::Select, if_true, if_false);
  return elementwise(Op::Select, {condition, choices[0], choices[1]});
}

Value cast(const Value& x, DType dtype) {
  Node node = derived(Op::Cast, x, x.shape());
  node.dtype = dtype;
  return dtype == x.dtype() ? x : Builder::of(x).add(std::move(node));
}

Value reshape(const Value& x, const Shape& shape) {
  Builder& builder = Builder::of(x);
  if (builder.facts().resolve(shape) == x.shape()) return x;
  if (!builder.facts().assume_equal(product(x.shape()), product(shape))) {
    refuse("cannot reshape {} to {}", type_of(x), to_string(shape));
  }
  return builder.add(derived(Op::Reshape, x, shape));
}

Value transpose(const Value& x, const std::vector<int>& order) {
  if (std::ssize(order) != x.rank())
    refuse("{} is not an order of the axes of {}", order, type_of(x));
  Node node = derived(Op::Transpose, x, {});
  node.axes = normalize_axes(order, x.rank());
  for (const int axis : node.axes) node.shape.push_back(x.dim(axis));
  return Builder::of(x).add(std::move(node));
}

Value broadcast_to(const Value& x, const Shape& shape) {
  bool fits = x.rank() <= std::ssize(shape);
  for (int axis = -1; fits && axis >= -x.rank(); --axis) {
    fits = Builder::of(x).facts().assume_stretches(x.dim(axis), shape.end()[axis]);
  }
  if (!fits) refuse("cannot broadcast {} to {}", type_of(x), to_string(shape));
  return stretch(x, shape);
}

Value slice(const Value& x, int axis, const Dim& start, const Dim& count, int64_t step) {
  axis = normalize_axis(axis, x.rank());
  if (step == 0) refuse("a slice's step cannot be 0");
  Builder& builder = Builder::of(x);
  const Index size = x.dim(axis);
  const Index last = start + (count - 1) * step;
  const std::string what =
      fmt::format("{} elements from {} by {} on an axis of {}", count, start, step, size);
  for (const Index& slack : {step > 0 ? start : last, size - 1 - (step > 0 ? last : start)}) {
    if (!builder.facts().assume(unless_empty(count, slack), what)) refuse("there are not {}", what);
  }
  Node node = derived(Op::Slice, x, x.shape());
  node.shape[axis] = count;
  node.axes = {axis};
  node.indices = {start};
  node.step = step;
  return builder.add(std::move(node));
}

Value random_bits(const Value& counter, const Value& key) {
  if (counter.dtype() != DType::U64)
    refuse("a random counter must be uint64, not {}", type_of(counter));
  return elementwise(Op::Random, {counter, key});
}

Value bits_of(const Value& x) {
  Node node = derived(Op::Bitcast, x, x.shape());
  node.dtype = x.dtype() == DType::F64 ? DType::I64 : DType::I32;
  return Builder::of(x).add(std::move(node));
}

Value from_bits(const Value& bits) {
  Node node = derived(Op::Bitcast, bits, bits.shape());
  node.dtype = bits.dtype() == DType::I64 ? DType::F64 : DType::F32;
  return Builder::of(bits).add(std::move(node));
}

Value sorted_places(const Value& keys) {
  Builder& builder = Builder::of(keys);
  if (!builder.facts().assume_at_most(keys.dim(-1), int64_t{UINT32_MAX}))
    refuse("cannot sort a row of {} elements", keys.dim(-1));
  return builder.add(derived(Op::Sort, keys, keys.shape()));
}

Value strided(const Value& x, const std::vector<ViewAxis>& axes) {
  Builder& builder = Builder::of(x);
  Node node = derived(Op::Strided, x, {});
  Shape last(x.rank(), 0);
  bool fits = true;
  for (const auto& [size, along, step] : axes) {
    node.shape.push_back(size);
    node.axes.push_back(normalize_axis(along, x.rank()));
    node.indices.push_back(step);
    last[node.axes.back()] = last[node.axes.back()] + (size - 1) * step;
    fits = fits && builder.facts().assume_at_most(0, step);
  }
  for (int axis = 0; fits && axis < x.rank(); ++axis) {
    fits = builder.facts().assume(unless_empty(product(node.shape), x.dim(axis) - 1 - last[axis]),
                                  fmt::format("{} < {}", last[axis], x.dim(axis)));
  }
  if (!fits)
    refuse("a view {} with steps {} does not fit in {}", to_string(node.shape),
           to_string(node.indices), type_of(x));
  return builder.add(std::move(node));
}

Value concat(const std::vector<Value>& parts, int axis) {
  if (parts.empty()) refuse("concat needs at least one part");
  const Value& first = parts[0];
  Builder& builder = Builder::of(first);
  axis = normalize_axis(axis, first.rank());
  Node node = derived(Op::Concat, first, first.shape());
  node.axes = {axis};
  for (const Value& part : std::span(parts).subspan(1)) {
    bool fits = part.dtype() == first.dtype() && part.rank() == first.rank();
    for (int other = 0; fits && other < first.rank(); ++other) {
      fits = other == axis || builder.facts().assume_equal(part.dim(other), first.dim(other));
    }
    if (!fits) refuse("cannot join {} and {} on axis {}", type_of(first), type_of(part), axis);
    node.shape[axis] = node.shape[axis] + part.dim(axis);
    node.operands.push_back(builder.id(part));
  }
  node.shape[axis] = plain_size(builder.facts().resolve(node.shape[axis]));
  return builder.add(std::move(node));
}

Value gather(const Value& x, const std::vector<Subscript>& subscripts, const Shape& shape) {
  return with_subscripts(derived(Op::Gather, x, shape), x, subscripts, shape);
}

Value scatter(const Value& x, const std::vector<Subscript>& subscripts, const Value& updates,
              ScatterMode mode) {
  constexpr std::array kCombiners = {kReplace, Op::Add, Op::Mul, Op::Min, Op::Max};
  const Op combiner = kCombiners.at(static_cast<size_t>(mode));
  if (x.dtype() != updates.dtype() || !accepts(combiner, x.dtype())) {
    refuse("cannot scatter {} into {} by {}", type_of(updates), type_of(x), info(combiner).name);
  }
  // Halves accumulate in float32, and a GPU has no narrower atomic update.
  if (combiner != kReplace && size_of(x.dtype()) < 4) {
    const DType wide = is_float(x.dtype()) ? DType::F32 : DType::I32;
    return cast(scatter(cast(x, wide), subscripts, cast(updates, wide), mode), x.dtype());
  }
  Node node = derived(Op::Scatter, x, x.shape());
  node.combiner = combiner;
  node.operands.push_back(Builder::of(x).id(updates));
  return with_subscripts(std::move(node), x, subscripts, updates.shape());
}

Value cumulative_sum(const Value& x, int axis) { return scan(Op::Add, x, axis); }
Value cumulative_prod(const Value& x, int axis) { return scan(Op::Mul, x, axis); }

Value reduce_sum(const Value& x, const std::vector<int>& axes) { return reduce(Op::Add, x, axes); }
Value reduce_prod(const Value& x, const std::vector<int>& axes) { return reduce(Op::Mul, x, axes); }
Value reduce_min(const Value& x, const std::vector<int>& axes) { return reduce(Op::Min, x, axes); }
Value reduce_max(const Value& x, const std::vector<int>& axes) { return reduce(Op::Max, x, axes); }

Value dot(const Value& a, const Value& b) { return contract(a, b, 1); }

Value contract(const Value& a, const Value& b, int depth_rank) {
  Builder& builder = Builder::of(a);
  const auto fail = [&](std::string_view cause) {
    refuse("{}: {} and {}", cause, type_of(a), type_of(b));
  };
  if (a.dtype() != b.dtype() || !accepts(Op::Dot, a.dtype())) fail("dot needs one numeric dtype");
  if (b.rank() <= depth_rank || a.rank() < b.rank() - 1) fail("dot needs more axes");
  for (int axis = -depth_rank; axis < 0; ++axis) {
    if (!builder.facts().assume_equal(a.dim(axis), b.dim(axis - 1)))
      fail("inner dimensions differ");
  }
  for (int axis = 0; axis < b.rank() - depth_rank - 1; ++axis) {
    if (!builder.facts().assume_equal(a.dim(axis), b.dim(axis))) fail("batch dimensions differ");
  }
  Node node = derived(Op::Dot, a, a.shape());
  node.shape.resize(a.rank() - depth_rank + 1);
  node.shape.back() = b.dim(-1);
  node.operands.push_back(builder.id(b));
  for (int axis = a.rank() - depth_rank; depth_rank > 1 && axis < a.rank(); ++axis)
    node.axes.push_back(axis);
  return builder.add(std::move(node));
}

}  // namespace braze
