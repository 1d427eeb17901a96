
#include "frontend/composites.h"
#include "frontend/onnx/operators.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

template <Value (*Function)(const Value&)>
Value unary(Call& call) {
  return Function(call.input(0));
}

template <Value (*Function)(const Operand&, const Operand&)>
Value binary(Call& call) {
  const Value a = call.input(0);
  return Function(a, call.input(1));
}

template <Value (*Function)(const Operand&, const Operand&)>
Value variadic(Call& call) {
  const std::vector<Value> inputs = call.inputs();
  Value result = inputs.front();
  for (const Value& x : std::span(inputs).subspan(1)) result = Function(result, x);
  return result;
}

Value convert(Call& call, DType dtype) {
  // These two concern only casts to 8-bit floats.
  call.ignore("saturate");
  call.ignore("round_mode");
  return explicit_cast(call.input(0), dtype);
}

/// The exponent's type may differ from the base's, which is the result's.
Value power(Call& call) {
  const Value base = call.input(0);
  const Value exponent = call.input(1);
  const bool needs_floats = is_float(exponent.dtype()) && !is_float(base.dtype());
  const DType common = needs_floats ? DType::F64 : arithmetic_type(base.dtype());
  const Value wide_base = cast(base, common);
  return cast(pow(wide_base, cast(exponent, common)), base.dtype());
}

Value divide(Call& call) { return call.input(0) / size_divisor(call.input(0), call.input(1)); }

Value modulo(Call& call) {
  const Value a = call.input(0);
  const Value b = size_divisor(a, call.input(1));
  return call.flag("fmod") ? a % b : floor_mod(a, b);
}

Value bit_shift(Call& call) {
  if (call.find<std::string_view>("direction") == nullptr)
    refuse("attribute 'direction' is missing");
  return call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? binary<(operator<<)>(call)
                                                               : binary<(operator>>)>(call);
}

Value clip(Call& call) {
  Value x = call.input(0);
  if (call.opset() < 11) {
    const double limit = std::numeric_limits<float>::max();
    return clamp(x, call.real("min", -limit), call.real("max", limit));
  }
  if (const auto low = call.optional_input(1)) x = maximum(x, *low);
  if (const auto high = call.optional_input(2)) x = minimum(x, *high);
  return x;
}

Value detect_infinity(Call& call) {
  const Value x = call.input(0);
  const bool positive = call.flag("detect_positive", true);
  const bool negative = call.flag("detect_negative", true);
  if (positive && negative) return is_infinite(x);
  if (positive || negative) return equal(x, positive ? kInfinity : -kInfinity);
  return less(x, -kInfinity);
}

Value average(Call& call) { return variadic<operator+ >(call) / call.inputs().size(); }

Value celu(Call& call) {
  const double alpha = call.real("alpha", 1);
  return rounded_once(call.input(0), [&](const Value& x) {
    return where(less(x, 0), alpha * expm1(x / alpha), x);
  });
}

Value selu(Call& call) {
  const double alpha = call.real("alpha", 1.67326319217681884765625);
  const double gamma = call.real("gamma", 1.05070102214813232421875);
  return rounded_once(call.input(0), [&](const Value& x) { return gamma * elu(x, alpha); });
}

Value chosen_gelu(Call& call, const Value& x) {
  return call.choice("approximate", {"none", "tanh"}) == "none" ? gelu(x) : gelu_tanh(x);
}

Value hard_swish(Call& call) {
  return rounded_once(call.input(0),
                      [](const Value& x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); });
}

Value mish(Call& call) {
  return rounded_once(call.input(0), [](const Value& x) { return x * tanh(softplus(x)); });
}

Value shrink(Call& call) {
  const Value x = call.input(0);
  const double threshold = call.real("lambd", 0.5);
  const double bias = call.real("bias", 0);
  const Value unless_low = where(greater(x, threshold), x - bias, 0);
  return where(less(x, -threshold), x + bias, unless_low);
}

Value softsign(Call& call) {
  return rounded_once(call.input(0), [](const Value& x) { return x / (1 + abs(x)); });
}

Value swish(Call& call) {
  const double alpha = call.real("alpha", 1);
  return rounded_once(call.input(0), [&](const Value& x) { return x * sigmoid(x * alpha); });
}

Value thresholded_relu(Call& call) {
  const Value x = call.input(0);
  return where(greater(x, call.real("alpha", 1)), x, 0);
}

Value swiglu(Call& call) {
  const double alpha = call.real("alpha", 1);
  return rounded_once(call.input(0), [&](const Value& gate) {
    return gate * sigmoid(gate * alpha) * widen(call.input(1));
  });
}

Value geglu(Call& call) {
  return rounded_once(call.input(0), [&](const Value& gate) {
    return chosen_gelu(call, gate) * widen(call.input(1));
  });
}

constexpr Operator kOperators[] = {
    {"Abs", unary<abs>},
    {"Add", binary<operator+ >},
    {"And", binary<operator&>},
    {"BitShift", bit_shift},
    {"BitwiseAnd", binary<operator&>},
    {"BitwiseNot", unary<operator~ >},
    {"BitwiseOr", binary<operator| >},
    {"BitwiseXor", binary<operator^ >},
    {"Cast", [](Call& call) { return convert(call, dtype_of(call.integer("to"))); }},
    {"CastLike", [](Call& call) { return convert(call, call.input(1).dtype()); }},
    {"Ceil", unary<ceil>},
    {"Celu", celu},
    {"Clip", clip},
    {"Cos", unary<cos>},
    {"Cosh", unary<cosh>},
    {"Div", divide},
    {"Elu", [](Call& call) { return elu(call.input(0), call.real("alpha", 1)); }},
    {"Equal", binary<equal>},
    {"Erf", unary<erf>},
    {"Exp", unary<exp>},
    {"Expm1", unary<expm1>},
    {"Floor", unary<floor>},
    {"GeGLU", geglu},
    {"Gelu", [](Call& call) { return chosen_gelu(call, call.input(0)); }},
    {"Greater", binary<greater>},
    {"GreaterOrEqual", binary<greater_equal>},
    {"HardSigmoid",
     [](Call& call) {
       return hard_sigmoid(call.input(0), call.real("alpha", 0.2F), call.real("beta", 0.5));
     }},
    {"HardSwish", hard_swish},
    {"Identity", [](Call& call) { return call.input(0); }},
    {"IsInf", detect_infinity},
    {"IsNaN", unary<is_nan>},
    {"LeakyRelu", [](Call& call) { return leaky_relu(call.input(0), call.real("alpha", 0.01F)); }},
    {"Less", binary<less>},
    {"LessOrEqual", binary<less_equal>},
    {"Log", unary<log>},
    {"Log1p", unary<log1p>},
    {"Max", variadic<maximum>},
    {"Mean", average},
    {"Min", variadic<minimum>},
    {"Mish", mish},
    {"Mod", modulo},
    {"Mul", binary<operator*>},
    {"Neg", unary<operator- >},
    {"Not", unary<operator~ >},
    {"Or", binary<operator| >},
    {"PRelu", [](Call& call) { return leaky_relu(call.input(0), call.input(1)); }},
    {"Pow", power},
    {"Reciprocal", [](Call& call) { return 1 / call.input(0); }},
    {"Relu", unary<relu>},
    {"Round", unary<round>},
    {"Selu", selu},
    {"Shrink", shrink},
    {"Sigmoid", unary<sigmoid>},
    {"Sign", unary<sign>},
    {"Sin", unary<sin>},
    {"Sinh", unary<sinh>},
    {"Softplus", unary<softplus>},
    {"Softsign", softsign},
    {"Sqrt", unary<sqrt>},
    {"Sub", binary<operator- >},
    {"Sum", variadic<operator+ >},
    {"SwiGLU", swiglu},
    {"Swish", swish},
    {"Tan", unary<tan>},
    {"Tanh", unary<tanh>},
    {"ThresholdedRelu", thresholded_relu},
    {"Where", [](Call& call) { return where(call.input(0), call.input(1), call.input(2)); }},
    {"Xor", binary<operator^ >},
};

}  // namespace

std::span<const Operator> elementwise_operators() { return kOperators; }

}  // namespace braze::onnx
