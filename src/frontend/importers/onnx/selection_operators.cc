// Operators whose results have as many elements as the data decide.

#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/rounding.h"
#include "frontend/ops/selection.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

/// The first input and the axis to work along. With no axis, the input is flattened.
std::pair<Value, int> input_and_axis(Call& call) {
  const Value x = call.input(0);
  if (call.find<int64_t>("axis") != nullptr) return {x, call.axis(x.rank(), std::nullopt)};
  return {reshape(x, {product(x.shape())}), 0};
}

Value compress(Call& call) {
  const auto [x, axis] = input_and_axis(call);
  const Value condition = call.input(1);
  if (condition.dtype() != DType::Bool || condition.rank() != 1)
    refuse("the condition must be a vector of bools, not {}", type_of(condition));
  return take(x, nonzero_places(slice(condition, 0, 0, min(condition.dim(0), x.dim(axis)))), axis);
}

std::vector<Value> unique(Call& call) {
  const auto [x, axis] = input_and_axis(call);
  const auto [values, firsts, inverse, counts] = distinct_slabs(x, axis, call.flag("sorted", true));
  return {values, firsts, inverse, counts};
}

Value non_max_suppression(Call& call) {
  Value boxes = widen(call.input(0));
  const Value scores = call.input(1);
  if (!is_float(boxes.dtype()) || !is_float(scores.dtype())) refuse("boxes and scores are floats");
  if (call.flag("center_point_box")) {
    const std::vector<Value> parts = split(boxes, -1, {2, 2});
    boxes = concat({parts[0] - parts[1] / 2, parts[0] + parts[1] / 2}, -1);
  }
  const auto given = [&](int position, DType dtype) {
    return call.optional_input(position) ? std::optional(cast(scalar_input(call, position), dtype))
                                         : std::nullopt;
  };
  const auto most = given(2, DType::I64);
  return suppress_overlaps(
      boxes, scores,
      {most ? saturated_sizes_of(*most)[0] : 0,
       given(3, boxes.dtype()).value_or(call.builder().real_scalar(boxes.dtype(), 0)),
       given(4, scores.dtype())});
}

constexpr Operator kOperators[] = {
    {"Compress", compress},
    {"NonMaxSuppression", non_max_suppression},
    {"NonZero", unary<nonzero>},
    {"Unique", unique},
};

}  // namespace

std::span<const Operator> selection_operators() { return kOperators; }

}  // namespace braze::onnx
