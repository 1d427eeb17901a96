// The operators on 8-bit tensors that onnxruntime's quantiser writes, in the domain com.microsoft.

#include "frontend/importers/onnx/operators.h"
#include "frontend/importers/onnx/quantization.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/products.h"
#include "frontend/ops/softmax.h"
#include "ir/diagnostics.h"
#include "ir/dtype.h"

namespace braze::onnx {
namespace {

/// The input at `position`, which is one number, as float32.
Value number(Call& call, int position) {
  const Value x = call.input(position);
  if (product(x.shape()) != 1) {
    refuse("input {} is a scale or a zero point, and must have one element, not the shape {}",
           position, to_string(x.shape()));
  }
  return cast(reshape(x, {}), DType::F32);
}

/// The input at `position` as float32. Its scale and its zero point follow it.
Value real_input(Call& call, int position) {
  const Value x = call.input(position);
  if (!is_integer(x.dtype()))
    refuse("input {} must hold integers, not {}", position, name_of(x.dtype()));
  Value steps = cast(x, DType::F32);
  if (call.optional_input(position + 2)) steps = steps - number(call, position + 2);
  return steps * number(call, position + 1);
}

/// `y` as `dtype`, by the scale at `position` and the zero point after it.
Value result_of(Call& call, const Value& y, int position, DType dtype) {
  const bool has_zero = call.optional_input(position + 1).has_value();
  return saturated(y / number(call, position),
                   has_zero ? number(call, position + 1) : size_scalar(y, 0), dtype);
}

template <Value (*Function)(const Operand&, const Operand&)>
Value binary(Call& call) {
  const Value a = real_input(call, 0);
  return result_of(call, Function(a, real_input(call, 3)), 6, call.input(0).dtype());
}

/// The standard operator `name`, on the real values of input 0.
Value through(Call& call, std::string_view name, bool is_channels_last = false) {
  const DType dtype = call.input(0).dtype();
  const Value x = real_input(call, 0);
  const bool moves = is_channels_last && x.rank() > 2;
  call.replace_input(0, moves ? move_axis(x, x.rank() - 1, 1) : x);
  const Value y = as_standard(call, name)[0];
  return result_of(call, moves ? move_axis(y, 1, y.rank() - 1) : y, 3, dtype);
}

Value qlinear_conv(Call& call) {
  const int last = call.input(0).rank() - 1;
  if (!call.flag("channels_last") || last < 2) return as_standard(call, "QLinearConv")[0];
  call.replace_input(0, move_axis(call.input(0), last, 1));
  return move_axis(as_standard(call, "QLinearConv")[0], 1, last);
}

Value qlinear_softmax(Call& call) {
  const Value x = real_input(call, 0);
  const int axis = call.axis(x.rank(), -1);
  const int end = call.integer("opset") < 13 ? x.rank() : axis + 1;
  return result_of(call, joint_softmax(x, axis_range(axis, end)), 3, call.input(0).dtype());
}

Value qlinear_concat(Call& call) {
  std::vector<Value> parts = {real_input(call, 2)};
  for (int position = 5; call.optional_input(position); position += 3)
    parts.push_back(real_input(call, position));
  return result_of(call, concat(parts, call.axis(parts[0].rank(), std::nullopt)), 0,
                   call.input(2).dtype());
}

Value qlinear_where(Call& call) {
  const Value x = real_input(call, 1);
  return result_of(call, where(call.input(0), x, real_input(call, 4)), 7, call.input(1).dtype());
}

/// The int32 `sums` times `scale`, and times the input at `position`, which has one scale or one
/// for each column.
Value scaled_columns(Call& call, const Value& sums, const Value& scale, int position) {
  const Value factor = scale * lined_up(cast(call.input(position), DType::F32), 0);
  return cast(sums, DType::F32) * broadcast_to(factor, sums.shape());
}

Value plus_bias(Call& call, const Value& y, int position) {
  const auto bias = call.optional_input(position);
  return bias ? y + broadcast_to(cast(*bias, y.dtype()), y.shape()) : y;
}

Value qgemm(Call& call) {
  call.replace_input(0, transposed_if(call.input(0), call.flag("transA")));
  call.replace_input(3, transposed_if(call.input(3), call.flag("transB")));
  const Value a = centred(call, 0, 2, 1);
  const Value sums = plus_bias(call, matmul(a, centred(call, 3, 5, 0)), 6);
  const Value y = scaled_columns(call, sums, number(call, 1) * call.real("alpha", 1), 4);
  return call.optional_input(7) ? result_of(call, y, 7, call.input(8).dtype()) : y;
}

Value matmul_integer_to_float(Call& call) {
  const Value a = centred(call, 0, 4, 1);
  const Value scale = lined_up(cast(call.input(2), DType::F32), 1);
  const Value y = scaled_columns(call, matmul(a, centred(call, 1, 5, 0)), scale, 3);
  return cast(plus_bias(call, y, 6), call.input(2).dtype());
}

Value dynamic_quantize_matmul(Call& call) {
  const auto [steps, scale, zero] = dynamically_quantized(call.input(0));
  const Value sums =
      matmul(cast(steps, DType::I32) - cast(zero, DType::I32), centred(call, 1, 3, 0));
  return plus_bias(call, scaled_columns(call, sums, scale, 2), 4);
}

/// The activations stay float32, which is more accurate than the operator requires.
std::vector<Value> dynamic_quantize_lstm(Call& call) {
  for (const auto& [weights, scale] : {std::pair{1, 8}, {2, 10}}) {
    const Value given = call.input(weights);
    if (given.rank() != 3)
      refuse("input {} must have 3 axes, not {}", weights, to_string(given.shape()));
    // One value for each direction, or for each column of each.
    const auto parameter = [&](int position) {
      const Value x = cast(call.input(position), DType::F32);
      return broadcast_to(x.rank() == 2 ? unsqueeze(x, {1}) : append_axes(x, 2), given.shape());
    };
    const Value steps = cast(given, DType::F32) - parameter(scale + 1);
    call.replace_input(weights, swap_axes(steps * parameter(scale), 1, 2));
  }
  return as_standard(call, "LSTM");
}

constexpr Operator kOperators[] = {
    {"DequantizeLinear", [](Call& call) { return as_standard(call, "DequantizeLinear"); }},
    {"DynamicQuantizeLSTM", dynamic_quantize_lstm},
    {"DynamicQuantizeMatMul", dynamic_quantize_matmul},
    {"MatMulIntegerToFloat", matmul_integer_to_float},
    {"QGemm", qgemm},
    {"QLinearAdd", binary<operator+ >},
    {"QLinearAveragePool",
     [](Call& call) { return through(call, "AveragePool", call.flag("channels_last")); }},
    {"QLinearConcat", qlinear_concat},
    {"QLinearConv", qlinear_conv},
    {"QLinearGlobalAveragePool",
     [](Call& call) { return through(call, "GlobalAveragePool", call.flag("channels_last")); }},
    {"QLinearLeakyRelu", [](Call& call) { return through(call, "LeakyRelu"); }},
    {"QLinearMul", binary<operator*>},
    {"QLinearSigmoid", [](Call& call) { return through(call, "Sigmoid"); }},
    {"QLinearSoftmax", qlinear_softmax},
    {"QLinearWhere", qlinear_where},
    {"QuantizeLinear", [](Call& call) { return as_standard(call, "QuantizeLinear"); }},
};

}  // namespace

std::span<const Operator> qlinear_operators() { return kOperators; }

}  // namespace braze::onnx
