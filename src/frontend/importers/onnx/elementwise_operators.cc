#include <algorithm>
#include <cmath>

#include "frontend/composites.h"
#include "frontend/importers/onnx/operators.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

template <Value (*Function)(const Value&)>
Value unary(Call& call) {
  return Function(call.input(0));
}

/// Input 1, with its axes lined up with those of input 0 from `axis` on.
Value aligned_at(Call& call, int axis) {
  const Value a = call.input(0);
  const Value b = call.input(1);
  if (product(b.shape()) == 1) return reshape(b, {});
  if (axis + b.rank() > a.rank())
    refuse("{} does not fit {} at axis {}", to_string(b.shape()), to_string(a.shape()), axis);
  return broadcast_to(append_axes(b, a.rank() - axis - b.rank()), a.shape());
}

/// Input 1 of a binary operator. Before opset 7, attributes said how it broadcasts.
Value second_operand(Call& call) {
  Value b = call.input(1);
  if (call.opset() >= 7 || !call.flag("broadcast")) return b;
  const int rank = call.input(0).rank();
  return call.find<int64_t>("axis") != nullptr ? aligned_at(call, call.axis(rank, std::nullopt))
                                               : b;
}

template <Value (*Function)(const Operand&, const Operand&)>
Value binary(Call& call) {
  const Value a = call.input(0);
  return Function(a, second_operand(call));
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

/// Whether `x` is known to hold only integers that the float type `dtype` holds too.
bool is_exact_in(DType dtype, const Value& x) {
  const auto contents = Builder::of(x).contents(x);
  const auto is_small = [](const Index& e) { return prove_at_most(max(e, -e), 1 << 24); };
  return size_of(x.dtype()) < size_of(dtype) ||
         (contents && std::ranges::all_of(*contents, is_small));
}

Value whole_power(const Value& base, const Value& exponent) {
  if (is_exact_in(base.dtype(), exponent)) return pow(base, cast(exponent, base.dtype()));
  // Past 2^53 an odd exponent becomes an even one, so it gives the sign itself.
  const Value magnitude = pow(cast(base, DType::F64), cast(exponent, DType::F64));
  const Value flips = is_negative(base) & not_equal(exponent & 1, 0) & ~is_negative(magnitude);
  return where(flips, -magnitude, magnitude);
}

/// The exponent's type may differ from the base's, which is the result's. Neither is narrowed.
Value power(Call& call) {
  const Value exponent = widen(second_operand(call));
  return rounded_once(call.input(0), [&](const Value& base) {
    if (base.dtype() == exponent.dtype()) return pow(base, exponent);
    if (is_float(base.dtype()) && !is_float(exponent.dtype())) return whole_power(base, exponent);
    const DType common = is_float(exponent.dtype())       ? DType::F64
                         : exponent.dtype() == DType::U64 ? DType::U64
                                                          : DType::I64;
    const Value wide_base = cast(base, common);
    return pow(wide_base, cast(exponent, common));
  });
}

Value divide(Call& call) {
  const Value a = call.input(0);
  return a / size_divisor(a, second_operand(call));
}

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
    const double limit = call.opset() < 6 ? kInfinity : std::numeric_limits<float>::max();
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
  const bool is_first_version = call.opset() < 6;
  const double alpha = call.real("alpha", is_first_version ? 1.6732F : 1.67326319217681884765625);
  const double gamma = call.real("gamma", is_first_version ? 1.0507F : 1.05070102214813232421875);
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

/// `x + amount`. An integer sum is truncated, and wraps.
Value shifted(const Value& x, double amount) {
  if (is_float(x.dtype())) return rounded_once(x, [&](const Value& v) { return v + amount; });
  // A whole amount is added as an integer, since float64 does not hold every int64.
  const bool is_whole = amount == std::trunc(amount);
  const Value sum = cast(x, is_whole ? DType::I64 : DType::F64) + amount;
  return cast(cast(sum, DType::I64), x.dtype());
}

Value shrink(Call& call) {
  const Value x = call.input(0);
  const double threshold = call.real("lambd", 0.5);
  const double bias = call.real("bias", 0);
  const Value real = is_float(x.dtype()) ? widen(x) : cast(x, DType::F64);
  const Value unless_low = where(greater(real, threshold), shifted(x, -bias), 0);
  return where(less(real, -threshold), shifted(x, bias), unless_low);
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
  return where(greater(widen(x), call.real("alpha", 1)), x, 0);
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
    {"LeakyRelu", leaky},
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
    {"PRelu", parametric_relu},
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
