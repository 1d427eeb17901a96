#include <algorithm>

#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/arithmetic.h"
#include "frontend/ops/inverse_functions.h"
#include "frontend/ops/math.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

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

/// A cast to the `narrow` type if there is one, and otherwise to `dtype()`.
Value convert(Call& call, const NarrowType* narrow, const std::function<DType()>& dtype) {
  const bool saturates = call.flag("saturate", true);
  const auto rounding = call.choice("round_mode", {"up", "down", "nearest"});
  const Value x = call.numbers_of(0);
  call.narrow_result = narrow;
  return narrow != nullptr ? converted_to(*narrow, x, saturates, rounding)
                           : explicit_cast(x, dtype());
}

Value cast_to(Call& call) {
  const int64_t to = call.integer("to");
  return convert(call, find_narrow_type(to), [&] { return dtype_of(to); });
}

Value cast_like(Call& call) {
  const DType dtype = call.input(1).dtype();
  return convert(call, call.narrow_type(1), [&] { return dtype; });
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
  // Past 2^53 an odd exponent rounds to an even float64, so take the sign from the integer.
  const Value magnitude = pow(cast(base, DType::F64), cast(exponent, DType::F64));
  const Value flips = is_negative(base) & not_equal(exponent & 1, 0) & ~is_negative(magnitude);
  return where(flips, -magnitude, magnitude);
}

/// The result has the base's type, and the exponent may have another. Neither operand is narrowed.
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

constexpr Operator kOperators[] = {
    {"Abs", unary<abs>},
    {"Acos", unary<acos>},
    {"Acosh", unary<acosh>},
    {"Add", binary<operator+ >},
    {"And", binary<operator&>},
    {"Asin", unary<asin>},
    {"Asinh", unary<asinh>},
    {"Atan", unary<atan>},
    {"Atanh", unary<atanh>},
    {"BitShift", bit_shift},
    {"BitwiseAnd", binary<operator&>},
    {"BitwiseNot", unary<operator~ >},
    {"BitwiseOr", binary<operator| >},
    {"BitwiseXor", binary<operator^ >},
    {"Cast", cast_to},
    {"CastLike", cast_like},
    {"Ceil", unary<ceil>},
    {"Clip", clip},
    {"Cos", unary<cos>},
    {"Cosh", unary<cosh>},
    {"Div", divide},
    {"Equal", binary<equal>},
    {"Erf", unary<erf>},
    {"Exp", unary<exp>},
    {"Expm1", unary<expm1>},
    {"Floor", unary<floor>},
    {"Greater", binary<greater>},
    {"GreaterOrEqual", binary<greater_equal>},
    {"Identity", [](Call& call) { return Data{call.datum(0)}; }},
    {"IsInf", detect_infinity},
    {"IsNaN", unary<is_nan>},
    {"Less", binary<less>},
    {"LessOrEqual", binary<less_equal>},
    {"Log", unary<log>},
    {"Log1p", unary<log1p>},
    {"Max", variadic<maximum>},
    {"Mean", average},
    {"Min", variadic<minimum>},
    {"Mod", modulo},
    {"Mul", binary<operator*>},
    {"Neg", unary<operator- >},
    {"Not", unary<operator~ >},
    {"Or", binary<operator| >},
    {"Pow", power},
    {"Reciprocal", [](Call& call) { return 1 / call.input(0); }},
    {"Round", unary<round>},
    {"Sign", unary<sign>},
    {"Sin", unary<sin>},
    {"Sinh", unary<sinh>},
    {"Sqrt", unary<sqrt>},
    {"Sub", binary<operator- >},
    {"Sum", variadic<operator+ >},
    {"Tan", unary<tan>},
    {"Tanh", unary<tanh>},
    {"Where", [](Call& call) { return where(call.input(0), call.input(1), call.input(2)); }},
    {"Xor", binary<operator^ >},
};

}  // namespace

std::span<const Operator> elementwise_operators() { return kOperators; }

}  // namespace braze::onnx
