// Integers that stand for real numbers.

#include "frontend/importers/onnx/operators.h"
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

/// An attribute that names a type, where 0 means none.
std::optional<DType> chosen_type(Call& call, std::string_view name) {
  return call.integer(name, 0) == 0 ? std::nullopt : call.dtype(name);
}

Value dequantize_linear(Call& call) {
  const Value x = call.input(0);
  const Value scale = call.input(1);
  const DType result = chosen_type(call, "output_dtype").value_or(scale.dtype());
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

/// `round(steps) + zero`, clamped to the range of the integer `dtype`.
Value saturated(const Value& steps, const Value& zero, DType dtype) {
  const bool is_byte = dtype == DType::I8 || dtype == DType::U8;
  if (!is_byte && dtype != DType::I16 && dtype != DType::U16) {
    refuse("it quantises to integers of 8 or 16 bits, not to {}", name_of(dtype));
  }
  const int levels = is_byte ? 1 << 8 : 1 << 16;
  const int lowest = is_unsigned(dtype) ? 0 : -levels / 2;
  const Value whole = round(widen(steps));
  return cast(clamp(whole + cast(zero, whole.dtype()), lowest, lowest + levels - 1), dtype);
}

Value quantize_linear(Call& call) {
  call.ignore("saturate");  // It concerns only 8-bit floats.
  const Value x = call.input(0);
  const Value scale = call.input(1);
  const auto zero = call.optional_input(2);
  const DType result = chosen_type(call, "output_dtype").value_or(zero ? zero->dtype() : DType::U8);
  const DType precision = chosen_type(call, "precision").value_or(scale.dtype());
  if (!is_float(precision)) refuse("it divides in floats, not in {}", name_of(precision));
  const Value divisor = spread_over(call, x, cast(scale, precision));
  const Value steps = cast(x, precision) / divisor;
  return saturated(steps, zero ? spread_over(call, x, *zero) : size_scalar(x, 0), result);
}

std::vector<Value> dynamic_quantize_linear(Call& call) {
  const Value x = call.input(0);
  const std::vector<int> axes = axis_range(0, x.rank());
  const Value low = minimum(reshape(reduce_min(x, axes), {}), 0);
  const Value range = maximum(reshape(reduce_max(x, axes), {}), 0) - low;
  const Value scale = where(equal(range, 0), 1, range / 255);
  const Value zero = saturated(-low / scale, size_scalar(x, 0), DType::U8);
  return {saturated(x / scale, zero, DType::U8), scale, zero};
}

/// A scale or zero point, shaped to broadcast. A vector gets `after` trailing axes of size 1.
Value lined_up(const Value& parameter, int after) {
  if (product(parameter.shape()) == 1) return reshape(parameter, {});
  return parameter.rank() == 1 ? append_axes(parameter, after) : parameter;
}

/// The input at `position` minus the zero point at `zero_position`, as int32.
Value centred(Call& call, int position, int zero_position, int after) {
  const Value given = call.input(position);
  if (!is_integer(given.dtype())) {
    refuse("input {} must hold integers, not {}", position, name_of(given.dtype()));
  }
  const Value x = cast(given, DType::I32);
  const auto zero = call.optional_input(zero_position);
  return zero ? x - broadcast_to(lined_up(cast(*zero, DType::I32), after), x.shape()) : x;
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
