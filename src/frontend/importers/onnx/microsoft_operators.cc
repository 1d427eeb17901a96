// The fused operators that onnxruntime's optimiser writes, in the domain com.microsoft.

#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/activations.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/norms.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/products.h"
#include "frontend/ops/recurrent.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

/// `x`, plus the input at `position` if there is one.
Value plus_optional(Call& call, const Value& x, int position) {
  const auto addend = call.optional_input(position);
  return addend ? x + broadcast_to(widen(*addend), x.shape()) : x;
}

template <Value (*Activation)(const Value&)>
Value biased(Call& call) {
  return rounded_once(call.input(0),
                      [&](const Value& x) { return Activation(plus_optional(call, x, 1)); });
}

std::vector<Value> skip_layer_normalization(Call& call) {
  const Value x = call.input(0);
  const Value sum = plus_optional(call, widen(x) + widen(call.input(1)), 4);
  const Normalized norm = normalized(sum, {-1}, call.real("epsilon", 1e-12F));
  const Value y = affine(norm.result, call.input(2), call.optional_input(3));
  return {cast(y, x.dtype()), norm.mean, norm.scale, cast(sum, x.dtype())};
}

std::vector<Value> skip_rms_normalization(Call& call) {
  const Value x = call.input(0);
  const Value sum = plus_optional(call, widen(x) + widen(call.input(1)), 3);
  const Value scale = rsqrt(mean(sum * sum, {-1}) + call.real("epsilon", 1e-12F));
  const Value y = affine(sum * scale, call.input(2), std::nullopt);
  return {cast(y, x.dtype()), filled(scale, scale.shape(), 0), scale, cast(sum, x.dtype())};
}

/// `x` through the activation that the node names, which may take some `numbers`.
Value activated(Call& call, const Value& x, const std::vector<float>& numbers) {
  const std::string_view name = call.choice(
      "activation", {"", "Clip", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Selu",
                     "Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"});
  const auto number = [&](size_t i) -> double {
    if (i >= numbers.size()) refuse("parameter {} of the activation {} is missing", i + 1, name);
    return numbers[i];
  };
  if (name == "Clip") return clamp(x, number(0), number(1));
  if (name == "Elu") return elu(x, number(0));
  if (name == "HardSigmoid") return hard_sigmoid(x, number(0), number(1));
  if (name == "LeakyRelu") return leaky_relu(x, number(0));
  if (name == "Selu") return elu(x, number(0), number(1));
  if (name == "ThresholdedRelu") return thresholded_relu(x, number(0));
  if (name.empty()) return x;
  call.replace_input(0, x);
  return as_standard(call, name)[0];
}

Value fused_conv(Call& call) {
  const Value y = as_standard(call, "Conv")[0];
  const auto* given = call.find<std::vector<float>>("activation_params");
  const std::vector<float> numbers = given != nullptr ? *given : std::vector<float>();
  return cast(activated(call, plus_optional(call, widen(y), 3), numbers), y.dtype());
}

Value fused_gemm(Call& call) {
  const Value y = as_standard(call, "Gemm")[0];
  std::vector<float> numbers;
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (const auto* number = call.find<float>(name)) numbers.push_back(*number);
  }
  return cast(activated(call, widen(y), numbers), y.dtype());
}

/// An operand of FusedMatMul. The attribute `batch` says that its rows are on axis 0.
Value oriented(Call& call, int position, std::string_view batch, std::string_view transposed) {
  Value x = call.input(position);
  if (call.flag(batch)) {
    if (x.rank() < 3) refuse("attribute '{}' needs at least 3 axes, not {}", batch, x.rank());
    std::vector<int> order = axis_range(1, x.rank());
    order.insert(order.end() - 1, 0);
    x = transpose(x, order);
  }
  return transposed_if(x, call.flag(transposed));
}

Value fused_matmul(Call& call) {
  const Value a = oriented(call, 0, "transBatchA", "transA");
  return gemm(a, oriented(call, 1, "transBatchB", "transB"), std::nullopt, call.real("alpha", 1));
}

Value quick_gelu(Call& call) {
  const double alpha = call.real("alpha", 1.702F);
  return rounded_once(call.input(0), [&](const Value& x) { return x * sigmoid(x * alpha); });
}

constexpr Operator kOperators[] = {
    {"BiasGelu", biased<gelu>},
    {"FastGelu", biased<gelu_tanh>},
    {"FusedConv", fused_conv},
    {"FusedGemm", fused_gemm},
    {"FusedMatMul", fused_matmul},
    {"Gelu", [](Call& call) { return gelu(call.input(0)); }},
    {"QuickGelu", quick_gelu},
    {"SkipLayerNormalization", skip_layer_normalization},
    {"SkipSimplifiedLayerNormalization", skip_rms_normalization},
};

}  // namespace

std::span<const Operator> microsoft_operators() { return kOperators; }

}  // namespace braze::onnx
