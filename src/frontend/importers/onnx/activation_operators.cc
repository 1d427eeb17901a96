#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/activations.h"
#include "frontend/ops/rounding.h"

namespace braze::onnx {
namespace {

Value selu(Call& call) {
  const bool is_first_version = call.opset() < 6;
  const double alpha = call.real("alpha", is_first_version ? 1.6732F : 1.67326319217681884765625);
  const double gamma = call.real("gamma", is_first_version ? 1.0507F : 1.05070102214813232421875);
  return elu(call.input(0), alpha, gamma);
}

Value chosen_gelu(Call& call, const Value& x) {
  return call.choice("approximate", {"none", "tanh"}) == "none" ? gelu(x) : gelu_tanh(x);
}

Value geglu(Call& call) {
  return rounded_once(call.input(0), [&](const Value& gate) {
    return chosen_gelu(call, gate) * widen(call.input(1));
  });
}

Value leaky(Call& call) {
  const double alpha = call.real("alpha", 0.01F);
  return rounded_once(call.input(0), [&](const Value& x) { return leaky_relu(x, alpha); });
}

/// Before opset 7, a vector of slopes had one for each channel.
Value parametric_relu(Call& call) {
  const Value x = call.input(0);
  const bool is_per_channel = call.opset() < 7 && x.rank() > 1 && call.input(1).rank() == 1;
  return leaky_relu(x, is_per_channel ? aligned_at(call, 1) : call.input(1));
}

constexpr Operator kOperators[] = {
    {"Celu", [](Call& call) { return celu(call.input(0), call.real("alpha", 1)); }},
    {"Elu", [](Call& call) { return elu(call.input(0), call.real("alpha", 1)); }},
    {"GeGLU", geglu},
    {"Gelu", [](Call& call) { return chosen_gelu(call, call.input(0)); }},
    {"HardSigmoid",
     [](Call& call) {
       return hard_sigmoid(call.input(0), call.real("alpha", 0.2F), call.real("beta", 0.5));
     }},
    {"HardSwish", unary<hard_swish>},
    {"LeakyRelu", leaky},
    {"Mish", [](Call& call) { return mish(call.input(0), kInfinity); }},
    {"PRelu", parametric_relu},
    {"Relu", unary<relu>},
    {"Selu", selu},
    {"Shrink",
     [](Call& call) {
       return shrink(call.input(0), call.real("lambd", 0.5), call.real("bias", 0));
     }},
    {"Sigmoid", unary<sigmoid>},
    {"Softplus", unary<softplus>},
    {"Softsign", unary<softsign>},
    {"SwiGLU",
     [](Call& call) { return swiglu(call.input(0), call.input(1), call.real("alpha", 1)); }},
    {"Swish", [](Call& call) { return swish(call.input(0), call.real("alpha", 1)); }},
    {"ThresholdedRelu",
     [](Call& call) { return thresholded_relu(call.input(0), call.real("alpha", 1)); }},
};

}  // namespace

std::span<const Operator> activation_operators() { return kOperators; }

}  // namespace braze::onnx
