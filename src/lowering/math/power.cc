// A float power is e^(y log x), worked in more precision than the result has: exp magnifies the
// error of its argument by that argument's size, and 10^2 should be exactly 100.

#include <numbers>

#include "lowering/math/double_double.h"
#include "lowering/math/floats.h"
#include "lowering/math/functions.h"

namespace braze::math {
namespace {

DoubleDouble times_ln2(const Expr& exponent) {
  const Coefficients& fitted = float64_coefficients();
  return {exponent * fitted.ln2_high, exponent * fitted.ln2_low};
}

DoubleDouble precise_log(const Expr& x, const Target& target) {
  const auto constant = [](double value) { return real_literal(DType::F64, value); };
  const auto [m, exponent] = decompose(x, std::numbers::sqrt2 / 2);
  const DoubleDouble s = divide(extend(m - 1), exact_sum(constant(0.5), m * 0.5), target);
  const DoubleDouble square = multiply(s, s, target), cube = multiply(square, s, target);
  const Expr tail = cube.high * square.high * polynomial(square.high, power_coefficients().log);
  const DoubleDouble terms = add(divide(cube, extend(constant(12)), target), extend(tail));
  return add(times_ln2(cast(exponent, DType::F64)), add(s, terms));
}

Expr precise_exp(const DoubleDouble& x, const Target& target) {
  // Past this magnitude the result is 0 or infinite, whatever the low part is.
  constexpr double kLimit = 1000;
  const Expr high = clamp(x.high, -kLimit, kLimit);
  const Expr low = select(less(abs(x.high), kLimit), x.low, 0);
  const Expr n = round(high * std::numbers::log2e);
  const DoubleDouble multiple = times_ln2(n);
  const DoubleDouble r = exact_sum(high - multiple.high, low - multiple.low);
  const DoubleDouble square = multiply(r, r, target);
  const Expr tail = square.high * r.high * polynomial(r.high, power_coefficients().exp);
  const DoubleDouble terms = add(r, {square.high * 0.5, fma(square.low, 0.5, tail)});
  return scale(add(extend(real_literal(DType::F64, 1)), terms).high, cast(n, DType::I32));
}

/// For finite, positive `x` and any `y` but NaN.
Expr power_of_positive(const Expr& x, const Expr& y, const Target& target) {
  // 2^64 makes any base but 1 overflow or underflow, yet its product with a logarithm stays finite.
  const Expr exponent = cast(clamp(y, -0x1p64, 0x1p64), DType::F64);
  if (x->dtype == DType::F32) {
    return cast(exp(exponent * log_of_positive(cast(x, DType::F64))), DType::F32);
  }
  return precise_exp(multiply(precise_log(x, target), extend(exponent), target), target);
}

}  // namespace

Expr float_power(const Expr& x, const Expr& y, const Target& target) {
  const Expr base = abs(x);
  const Expr is_ordinary = less(0, base) & less(base, kInfinity);
  const Expr is_integer = equal(floor(y), y);
  const Expr is_odd = is_integer & less(floor(y * 0.5), y * 0.5);
  const Expr extreme = select(equal(base, 0) ^ less(y, 0), 0, real_literal(x->dtype, kInfinity));
  const Expr magnitude = select(is_ordinary, power_of_positive(base, y, target), extreme);
  const Expr value = select(is_odd, times_sign_of(magnitude, x), magnitude);
  const Expr is_undefined = is_nan(x) | is_nan(y) | (is_ordinary & less(x, 0) & ~is_integer);
  return select(equal(x, 1) | equal(y, 0), 1, select(is_undefined, kNaN, value));
}

Expr integer_power(const Expr& x, const Expr& y) {
  Expr result = integer_literal(x->dtype, 1), square = x;
  const bool is_known = y->kind == ExprKind::Literal;
  for (int bit = 0; bit < 8 * size_of(x->dtype); ++bit, square = square * square) {
    if (!is_known) {
      result = select(equal(y >> bit & 1, 0), result, result * square);
    } else if ((y->number >> bit & 1) != 0) {
      result = result * square;
    }
  }
  if (!is_signed(x->dtype)) return result;
  // A negative exponent gives 0, except for the bases 1 and -1, which the loop already got right.
  return select(less(y, 0) & ~equal(x, 1) & ~equal(x, -1), 0, result);
}

}  // namespace braze::math
