// Integers that stand for real numbers.

#include "frontend/importers/onnx/operators.h"
#include "frontend/importers/onnx/quantization.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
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
  if (block > 0) return spread_blocks(x, parameter, axis, block);
  require_shape(parameter, {x.dim(axis)},
                fmt::format("a scale or zero point for axis {} of {}", axis, to_string(x.shape())));
  return append_axes(parameter, x.rank() - axis - 1);
}

/// An attribute that names a type, where 0 means none.
std::optional<DType> chosen_type(Call& call, std::string_view name) {
  return call.integer(name, 0) == 0 ? std::nullopt : call.dtype(name);
}

/// Whether the node has a zero point. Throws unless there is one for each scale.
bool has_zero_points(Call& call) {
  const auto zero = call.optional_input(2);
  if (!zero) return false;
  const Index scales = product(call.input(1).shape());
  if (!call.builder().facts().assume_equal(scales, product(zero->shape())))
    refuse("the zero point must have the scale's size, {}, not {}", scales, product(zero->shape()));
  return true;
}

Value dequantize_linear(Call& call) {
  const bool has_blocks = call.integer("block_size", 0) > 0;
  const Value x = call.numbers_of(0, has_blocks ? call.axis(call.input(0).rank(), 1) : -1);
  const Value scale = call.numbers_of(1);
  const DType result = chosen_type(call, "output_dtype").value_or(scale.dtype());
  if ((is_float(x.dtype()) && call.narrow_type(0) == nullptr) || !is_float(result)) {
    refuse("it turns integers into floats, not {} into {}", name_of(x.dtype()), name_of(result));
  }
  const DType wide = arithmetic_type(result);
  Value steps = cast(x, wide);
  if (has_zero_points(call)) {
    if (call.narrow_type(2) != call.narrow_type(0) ||
        (call.narrow_type(0) == nullptr && call.input(2).dtype() != x.dtype()))
      refuse("the zero point must have the element type of the data");
    steps = steps - spread_over(call, x, cast(call.numbers_of(2), wide));
  }
  return cast(steps * spread_over(call, x, cast(scale, wide)), result);
}

Value quantize_linear(Call& call) {
  const Value x = call.input(0);
  const Value scale = call.numbers_of(1);
  const DType precision = chosen_type(call, "precision").value_or(scale.dtype());
  if (!is_float(precision)) refuse("it divides in floats, not in {}", name_of(precision));
  const Value steps = cast(x, precision) / spread_over(call, x, cast(scale, precision));
  const bool has_zero = has_zero_points(call);
  const Value zero = has_zero ? spread_over(call, x, call.numbers_of(2)) : size_scalar(x, 0);
  const bool saturates = call.flag("saturate", true);
  const int64_t chosen = call.integer("output_dtype", 0);
  const NarrowType* narrow = chosen != 0 ? find_narrow_type(chosen) : call.narrow_type(2);
  call.narrow_result = narrow;
  if (narrow == nullptr)
    return saturated(steps, zero,
                     chosen != 0 ? dtype_of(chosen)
                     : has_zero  ? zero.dtype()
                                 : DType::U8);
  if (narrow->kind != NumberKind::Float)
    return saturated(steps, zero, narrow->code_type(), narrow->bits);
  return rounded_to(*narrow, cast(steps, DType::F32) + cast(zero, DType::F32), saturates);
}

std::vector<Value> dynamic_quantize_linear(Call& call) {
  const auto [steps, scale, zero] = dynamically_quantized(call.input(0));
  return {steps, scale, zero};
}

/// A QLinear operator's result from its int32 `sums`. `after_first` and `after_second` line up each
/// operand's scale with `sums`, as in `lined_up`.
Value requantized(Call& call, const Value& sums, int after_first, int after_second) {
  const auto scale = [&](int position, int after) {
    return lined_up(cast(call.input(position), DType::F32), after);
  };
  Value factor = scale(1, after_first);
  factor = factor * scale(4, after_second);
  factor = broadcast_to(factor / scale(6, after_first), sums.shape());
  const Value zero = lined_up(call.input(7), after_first);
  return saturated(cast(sums, DType::F32) * factor, zero, zero.dtype());
}

Value matmul_integer(Call& call) {
  const Value a = centred(call, 0, 2, 1);
  return matmul(a, centred(call, 1, 3, 0));
}

Value qlinear_matmul(Call& call) {
  const Value a = centred(call, 0, 2, 1);
  return requantized(call, matmul(a, centred(call, 3, 5, 0)), 1, 0);
}

Value conv_integer(Call& call) {
  const int rank = std::max(call.input(0).rank(), 2);
  const Value x = centred(call, 0, 2, rank - 2);
  return convolve(call, x, centred(call, 1, 3, rank - 1), std::nullopt);
}

Value qlinear_conv(Call& call) {
  const int rank = std::max(call.input(0).rank(), 2);
  const Value x = centred(call, 0, 2, rank - 2);
  const Value sums = convolve(call, x, centred(call, 3, 5, rank - 1), call.optional_input(8));
  return requantized(call, sums, rank - 2, rank - 2);
}

constexpr Operator kOperators[] = {
    {"ConvInteger", conv_integer},
    {"DequantizeLinear", dequantize_linear},
    {"DynamicQuantizeLinear", dynamic_quantize_linear},
    {"MatMulInteger", matmul_integer},
    {"QLinearConv", qlinear_conv},
    {"QLinearMatMul", qlinear_matmul},
    {"QuantizeLinear", quantize_linear},
};

}  // namespace

std::span<const Operator> quantization_operators() { return kOperators; }

}  // namespace braze::onnx
