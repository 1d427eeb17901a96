// Integers that stand for real numbers.

#include "frontend/composites.h"
#include "frontend/onnx/operators.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

/// A scale or a zero point, shaped to broadcast against `x`. It has one value for the whole of `x`,
/// for each position on the node's axis, or for each block along that axis.
Value spread_over(Call& call, const Value& x, const Value& parameter) {
  const int64_t block = call.integer("block_size", 0);
  if (block < 0) refuse("attribute 'block_size' must be at least 0, not {}", block);
  if (block == 0 && parameter.rank() <= 1 && product(parameter.shape()) == 1) {
    call.ignore("axis");
    return reshape(parameter, {});
  }

  const int axis = call.axis(x.rank(), 1);
  Shape expected = {x.dim(axis)};
  if (block > 0) {
    expected = x.shape();
    expected[axis] = ceil_div(x.dim(axis), block);
  }
  bool fits = parameter.rank() == std::ssize(expected);
  for (int i = 0; fits && i < parameter.rank(); ++i) {
    fits = call.builder().facts().assume_equal(parameter.dim(i), expected[i]);
  }
  if (!fits) {
    refuse("a scale or zero point for axis {} of {} must have the shape {}, not {}", axis,
           to_string(x.shape()), to_string(expected), to_string(parameter.shape()));
  }
  if (block == 0) return append_axes(parameter, x.rank() - axis - 1);

  expected.insert(expected.begin() + axis + 1, block);
  const Value blocks = broadcast_to(unsqueeze(parameter, {axis + 1}), expected);
  return slice(reshape_axes(blocks, axis, axis + 2, {expected[axis] * block}), axis, 0,
               x.dim(axis));
}

Value dequantize_linear(Call& call) {
  const Value x = call.input(0);
  const Value scale = call.input(1);
  const DType result =
      call.integer("output_dtype", 0) == 0 ? scale.dtype() : *call.dtype("output_dtype");
  if (is_float(x.dtype()) || !is_float(result)) {
    refuse("it turns integers into floats, not {} into {}", name_of(x.dtype()), name_of(result));
  }
  const DType wide = arithmetic_type(result);
  Value steps = cast(x, wide);
  if (const auto zero = call.optional_input(2)) {
    steps = steps - spread_over(call, x, cast(*zero, wide));
  }
  return cast(steps * spread_over(call, x, cast(scale, wide)), result);
}

constexpr Operator kOperators[] = {
    {"DequantizeLinear", dequantize_linear},
};

}  // namespace

std::span<const Operator> quantization_operators() { return kOperators; }

}  // namespace braze::onnx
