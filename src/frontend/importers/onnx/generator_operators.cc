// Operators that make tensors out of attributes, sizes and positions.

#include <algorithm>
#include <cmath>

#include "frontend/builder/contents.h"
#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/diagonals.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

Value constant(Call& call) {
  Builder& builder = call.builder();
  if (const auto tensor = call.tensor("value")) return builder.constant(*tensor);
  if (const auto* value = call.find<int64_t>("value_int")) {
    return builder.integer_scalar(DType::I64, *value);
  }
  if (const auto* value = call.find<float>("value_float")) {
    return builder.real_scalar(DType::F32, *value);
  }
  if (const auto* values = call.find<std::vector<int64_t>>("value_ints")) {
    return builder.constant(vector_of(DType::I64, *values));
  }
  if (const auto* values = call.find<std::vector<float>>("value_floats")) {
    return builder.constant(vector_of(DType::F32, *values));
  }
  refuse("only dense numeric constants are supported");
}

Value constant_of_shape(Call& call) {
  const Tensor fill = call.tensor("value").value_or(Tensor(DType::F32, {}));
  return broadcast_to(reshape(call.builder().constant(fill), {}), call.sizes(0));
}

Value shape_of(Call& call) {
  const Shape shape = call.input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto clamped = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = clamped(call.integer("start", 0));
  const int64_t end = std::max(clamped(call.integer("end", rank)), start);
  return call.builder().sizes({shape.begin() + start, shape.begin() + end}, {end - start});
}

Value element_count(Call& call) {
  const Value x = call.input(0);
  return size_scalar(x, product(x.shape()));
}

/// Lengths up to here are whole numbers that a double holds exactly.
constexpr double kLongestRange = 0x1p53;

/// A scalar input as a formula of sizes, if it is one. It may be a float, as exporters write
/// `arange(n, dtype=float32)`.
std::optional<Index> whole_number(Call& call, int position) {
  const Builder& builder = call.builder();
  const Node& node = builder.node(call.input(position));
  if (product(node.shape) != 1)
    refuse("input {} must be a scalar, not {}", position, type_of(node));
  if (!is_float(node.dtype)) return known_sizes(call.input(position))[0];
  if (node.op == Op::Constant) {
    const double number = node.tensor.real(0);
    if (number == std::trunc(number) && std::abs(number) <= kLongestRange)
      return static_cast<int64_t>(number);
  }
  const auto contents =
      node.op == Op::Cast ? contents_of(builder.graph()[node.operands[0]]) : std::nullopt;
  return contents ? std::optional(builder.facts().resolve(contents->front())) : std::nullopt;
}

Index length_of_range(Call& call) {
  std::vector<double> reals;
  for (const Value& input : call.inputs()) {
    const Node& node = call.builder().node(input);
    if (is_float(node.dtype) && node.op == Op::Constant && node.tensor.size() == 1) {
      reals.push_back(node.tensor.real(0));
    }
  }
  if (reals.size() == 3) {
    const DType precision = arithmetic_type(call.input(0).dtype());
    return real_range_length(round_to(precision, reals[1] - reals[0]), reals[2]);
  }
  const auto start = whole_number(call, 0), stop = whole_number(call, 1),
             step = whole_number(call, 2);
  if (start && stop && step) return range_length(call.input(0), *start, *stop, *step);
  return computed_range_length(call.input(0), call.input(1), call.input(2));
}

Value range(Call& call) {
  call.ignore("stash_type");  // Elements are not accumulated, so they never drift.
  const Value position = call.builder().iota(length_of_range(call));
  return rounded_once(call.input(0), [&](const Value& start) {
    const Value step = widen(call.input(2));
    return cast(position, start.dtype()) * step + start;
  });
}

Value eye_like(Call& call) {
  const Value x = call.input(0);
  if (x.rank() != 2) refuse("the input must be a matrix, not {}", to_string(x.shape()));
  return cast(equal(diagonal_numbers(x), call.integer("k", 0)),
              call.dtype("dtype").value_or(x.dtype()));
}

Value trilu(Call& call) {
  const auto k = call.optional_input(1);
  return triangle(call.input(0), k ? Operand(*k) : 0, call.flag("upper", true));
}

Value one_hot(Call& call) {
  const Value indices = cast(call.input(0), DType::I64);
  const auto known = whole_number(call, 1);
  const Index depth = known ? *known : truncated_size(call.input(1));
  const std::vector<Value> off_and_on = split(call.input(2), 0, {1, 1});
  const int axis = call.axis(indices.rank() + 1, -1);
  const Value hot = is_unsigned(call.input(0).dtype())
                        ? indices
                        : where(less(indices, 0), indices + size_scalar(indices, depth), indices);
  const Value classes = append_axes(call.builder().iota(depth), indices.rank() - axis);
  return where(equal(unsqueeze(hot, {axis}), classes), off_and_on[1], off_and_on[0]);
}

constexpr Operator kOperators[] = {
    {"Constant", constant},  {"ConstantOfShape", constant_of_shape},
    {"EyeLike", eye_like},   {"OneHot", one_hot},
    {"Range", range},        {"Shape", shape_of},
    {"Size", element_count}, {"Trilu", trilu},
};

}  // namespace

std::span<const Operator> generator_operators() { return kOperators; }

}  // namespace braze::onnx
