// Arithmetic, comparisons and logic. Paddle casts operands to one dtype as it builds a program.

#include "braze/grad.h"
#include "frontend/importers/paddle/operators.h"
#include "frontend/ops/arithmetic.h"
#include "frontend/ops/inverse_functions.h"
#include "frontend/ops/math.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"

namespace braze::paddle {
namespace {

using X = const Value&;

/// The operand at `position`, cast to float32 unless it is a float already.
Value real_input(Call& call, int position) {
  const Value x = call.input(position);
  return is_float(x.dtype()) ? x : cast(x, DType::F32);
}

template <Value (*function)(X)>
Value real_function(Call& call) {
  return rounded_once(real_input(call, 0), function);
}

template <Value (*function)(X)>
Value rounding(Call& call) {
  const Value x = call.input(0);
  return is_float(x.dtype()) ? function(x) : x;
}

template <Value (*function)(const Operand&, const Operand&)>
Value binary(Call& call) {
  return function(call.input(0), call.input(1));
}

template <Value (*function)(X, X)>
Value of_values(Call& call) {
  return function(call.input(0), call.input(1));
}

/// Bools add and multiply as "or" and "and".
template <Value (*numeric)(const Operand&, const Operand&),
          Value (*logical)(const Operand&, const Operand&)>
Value arithmetic(Call& call) {
  return call.input(0).dtype() == DType::Bool ? binary<logical>(call) : binary<numeric>(call);
}

template <Value (*function)(const Operand&, const Operand&)>
Value logical(Call& call) {
  const Value a = cast(call.input(0), DType::Bool);
  return function(a, cast(call.input(1), DType::Bool));
}

Value same(X x) { return x; }
Value square(X x) { return x * x; }
Value reciprocal(X x) { return 1 / x; }
Value log_base_2(X x) { return logarithm(x, 2); }
Value log_base_10(X x) { return logarithm(x, 10); }

template <Value (*test)(X)>
Value classify(Call& call) {
  return test(real_input(call, 0));
}

Value angle(Call& call) {
  const Value y = real_input(call, 0);
  return atan2(y, real_input(call, 1));
}

Value logit(Call& call) {
  const double epsilon = call.real("eps");
  return rounded_once(call.input(0), [&](X x) {
    const Value p = epsilon == 0 ? x : clamp(x, epsilon, 1 - epsilon);
    return log(p / (1 - p));
  });
}

Value remainder(X a, X b) { return floor_mod(a, size_divisor(a, b)); }
Value floor_quotient(X a, X b) { return floor_divide(a, size_divisor(a, b)); }

Value heaviside(X x, X at_zero) {
  return where(equal(x, 0), at_zero, cast(greater(x, 0), x.dtype()));
}

/// `a * b + c`, with the two roundings that Paddle's kernels give it.
Value product_plus(X a, X b, X c) {
  return Builder::of(a).as_written([&] { return a * b + c; });
}

/// For an integer tensor, the scale and the bias are truncated to integers.
Value scale(Call& call) {
  return rounded_once(call.input(0), [&](X x) {
    const Value factor = call.scalar(1, x.dtype());
    const Value bias = call.constant(x.dtype(), call.real("bias"));
    return call.flag("bias_after_scale") ? product_plus(x, factor, bias) : (x + bias) * factor;
  });
}

Value power(Call& call) {
  return rounded_once(call.input(0), [&](X x) { return pow(x, call.real("y")); });
}

Value increment(Call& call) {
  const Value x = call.input(0);
  return x + call.constant(x.dtype(), call.real("value"));
}

Value clip(Call& call) {
  const Value x = call.input(0);
  const Value low = call.scalar(1, x.dtype());
  const Value high = call.scalar(2, x.dtype());
  if (!is_float(x.dtype())) return clamp(x, low, high);
  // Unlike `clamp`, these selects give `x` the whole gradient where it equals a bound.
  const Value raised = where(less(x, low), low, x);
  return where(greater(raised, high), high, raised);
}

Value lerp(Call& call) {
  return rounded_once(call.input(0), [&](X from) {
    const Value distance = widen(call.input(1)) - from;
    return product_plus(widen(call.fixed_input(2)), distance, from);
  });
}

Value add_all(Call& call) {
  const Values terms = call.list(0);
  return rounded_once(terms[0], [&](Value sum) {
    for (X term : std::span(terms).subspan(1)) sum = sum + widen(term);
    return sum;
  });
}

Value everywhere(X truths) {
  const Value exceptions = reduce_max(cast(~truths, DType::I32), axis_range(0, truths.rank()));
  return reshape(equal(maximum(exceptions, 0), 0), {});
}

Value equal_all(Call& call) {
  const Value a = call.input(0);
  const Value b = call.input(1);
  if (a.rank() != b.rank()) return call.constant(DType::Bool, 0);
  Value alike = call.constant(DType::Bool, 1);
  Value left = a;
  Value right = b;
  for (int axis = 0; axis < a.rank(); ++axis) {
    alike = alike & equal(size_scalar(a, a.dim(axis)), size_scalar(a, b.dim(axis)));
    const Index shared = min(a.dim(axis), b.dim(axis));
    left = slice(left, axis, 0, shared);
    right = slice(right, axis, 0, shared);
  }
  return alike & everywhere(equal(left, right));
}

Value is_close(Call& call) {
  const Value a = cast(call.input(0), DType::F64);
  const Value b = cast(call.input(1), DType::F64);
  const Value slack = call.scalar(2, DType::F64) * abs(b);
  const Value near = less_equal(abs(a - b), slack + call.scalar(3, DType::F64));
  const Value close = equal(a, b) | (near & is_finite(b));
  return call.flag("equal_nan") ? close | (is_nan(a) & is_nan(b)) : close;
}

Value shift_left(Call& call) {
  call.ignore("is_arithmetic");
  return binary<operator<< >(call);
}

Value shift_right(Call& call) {
  const Value x = call.input(0);
  if (call.flag("is_arithmetic") || !is_signed(x.dtype())) return x >> call.input(1);
  const DType bits = *find_dtype([&](const DTypeInfo& row) {
    return row.kind == NumberKind::Unsigned && row.bits == info(x.dtype()).bits;
  });
  const Value shifted = cast(x, bits);
  return cast(shifted >> cast(call.input(1), bits), x.dtype());
}

Value masked_fill(Call& call) {
  const Value x = call.input(0);
  return where(call.input(1), cast(call.input(2), x.dtype()), x);
}

Value assign_out(Call& call) {
  call.ignore_input(1);
  return call.input(0);
}

constexpr Operator kOperators[] = {
    {"abs", unary<abs>},
    {"acos", real_function<acos>},
    {"acosh", real_function<acosh>},
    {"add", arithmetic<operator+, operator| >},
    {"add_n", add_all},
    {"allclose", [](Call& call) { return everywhere(is_close(call)); }},
    {"asin", real_function<asin>},
    {"asinh", real_function<asinh>},
    {"assign", unary<same>},
    {"assign_out", assign_out},
    {"atan", real_function<atan>},
    {"atan2", angle},
    {"atanh", real_function<atanh>},
    {"bitwise_and", binary<operator&>},
    {"bitwise_left_shift", shift_left},
    {"bitwise_not", unary<operator~ >},
    {"bitwise_or", binary<operator| >},
    {"bitwise_right_shift", shift_right},
    {"bitwise_xor", binary<operator^ >},
    {"cast", [](Call& call) { return explicit_cast(call.input(0), call.dtype("dtype")); }},
    {"ceil", rounding<ceil>},
    {"clip", clip},
    {"copysign", of_values<copy_sign>},
    {"cos", real_function<cos>},
    {"cosh", real_function<cosh>},
    {"divide", binary<operator/ >},
    {"elementwise_pow", binary<pow>},
    {"equal", binary<equal>},
    {"equal_all", equal_all},
    {"erf", real_function<erf>},
    {"exp", real_function<exp>},
    {"expm1", real_function<expm1>},
    {"floor", rounding<floor>},
    {"floor_divide", of_values<floor_quotient>},
    {"fmax", of_values<maximum_number>},
    {"fmin", of_values<minimum_number>},
    {"greater_equal", binary<greater_equal>},
    {"greater_than", binary<greater>},
    {"heaviside", of_values<heaviside>},
    {"increment", increment},
    {"isclose", is_close},
    {"isfinite", classify<is_finite>},
    {"isinf", classify<is_infinite>},
    {"isnan", classify<is_nan>},
    {"lerp", lerp},
    {"less_equal", binary<less_equal>},
    {"less_than", binary<less>},
    {"log", real_function<log>},
    {"log10", real_function<log_base_10>},
    {"log1p", real_function<log1p>},
    {"log2", real_function<log_base_2>},
    {"logical_and", logical<operator&>},
    {"logical_not", [](Call& call) { return ~cast(call.input(0), DType::Bool); }},
    {"logical_or", logical<operator| >},
    {"logical_xor", logical<operator^ >},
    {"logit", logit},
    {"masked_fill", masked_fill},
    {"maximum", binary<maximum>},
    {"minimum", binary<minimum>},
    {"multiply", arithmetic<operator*, operator&>},
    {"not_equal", binary<not_equal>},
    {"pow", power},
    {"reciprocal", real_function<reciprocal>},
    {"remainder", of_values<remainder>},
    {"round",
     [](Call& call) { return round_to_decimals(call.input(0), call.integer("decimals", 0)); }},
    {"rsqrt", real_function<rsqrt>},
    {"scale", scale},
    {"share_data", unary<stop_gradient>},
    {"sign", unary<sign>},
    {"sin", real_function<sin>},
    {"sinh", real_function<sinh>},
    {"sqrt", real_function<sqrt>},
    {"square", unary<square>},
    {"subtract", binary<operator- >},
    {"tan", real_function<tan>},
    {"tanh", real_function<tanh>},
    {"trunc", rounding<truncate>},
    {"where", [](Call& call) { return where(call.input(0), call.input(1), call.input(2)); }},
};

}  // namespace

std::span<const Operator> elementwise_operators() { return kOperators; }

}  // namespace braze::paddle
