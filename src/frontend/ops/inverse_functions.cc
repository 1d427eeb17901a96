#include "frontend/ops/inverse_functions.h"

#include <numbers>

#include "frontend/ops/arithmetic.h"
#include "frontend/ops/math.h"
#include "frontend/ops/rounding.h"

namespace braze {
namespace {

/// The angle of a right triangle with these sides, neither of which is negative.
Value angle(const Value& opposite, const Operand& adjacent) {
  const Value t = minimum(opposite, adjacent) / maximum(opposite, adjacent);
  // Within pi/8 of zero, Taylor's series gains 2.5 bits a term.
  const Value is_turned = greater(t, std::numbers::sqrt2 - 1);
  const Value u = where(is_turned, (t - 1) / (t + 1), t);
  const Value square = u * u;
  int term = t.dtype() == DType::F64 ? 20 : 9;
  Value tail = square * (1.0 / (2 * term + 1));
  while (--term > 0) tail = square * (1.0 / (2 * term + 1) - tail);
  const Value near_zero = u - u * tail;
  const Value smaller = where(is_turned, near_zero + std::numbers::pi / 4, near_zero);
  return where(greater(opposite, adjacent), std::numbers::pi / 2 - smaller, smaller);
}

/// `log(2 * x)` where `x` is so large that asinh and acosh both equal that, and `near` elsewhere.
Value unless_huge(const Value& x, const Value& near) {
  return where(greater(x, 0x1p28), log(x) + std::numbers::ln2, near);
}

Value wide_acos(const Value& x) {
  const Value opposite = sqrt(1 - x);
  return 2 * angle(opposite, sqrt(1 + x));
}

Value wide_acosh(const Value& x) {
  const Value excess = x - 1;
  return unless_huge(x, log1p(excess + sqrt(excess) * sqrt(x + 1)));
}

// These four are odd functions, given for an `x` that is not negative.

Value wide_asin(const Value& x) { return angle(x, sqrt((1 - x) * (1 + x))); }
Value wide_atan(const Value& x) { return angle(x, 1); }
Value wide_asinh(const Value& x) {
  return unless_huge(x, log1p(x + x * x / (1 + sqrt(1 + x * x))));
}
Value wide_atanh(const Value& x) { return 0.5 * log1p(2 * x / (1 - x)); }

template <Value (*Function)(const Value&)>
Value odd(const Value& x) {
  const Value magnitude = Function(abs(x));
  return sign(x) * magnitude;
}

/// `Function`, with `Slope` as its derivative. Autodiff of the formula itself would be wrong at 0
/// and where its cases meet.
template <Value (*Function)(const Value&), Value (*Slope)(const Value&)>
Value smooth(const Value& x) {
  return rounded_once(x, [](const Value& v) {
    return with_slope(Function(v), v, [](const Value& at, const Value&) { return Slope(at); });
  });
}

Value asin_slope(const Value& x) { return rsqrt((1 - x) * (1 + x)); }
Value acos_slope(const Value& x) { return -asin_slope(x); }
Value atan_slope(const Value& x) { return 1 / (1 + x * x); }
Value asinh_slope(const Value& x) { return rsqrt(1 + x * x); }
Value acosh_slope(const Value& x) { return rsqrt((x - 1) * (x + 1)); }
Value atanh_slope(const Value& x) { return 1 / ((1 - x) * (1 + x)); }

}  // namespace

Value acos(const Value& x) { return smooth<wide_acos, acos_slope>(x); }
Value acosh(const Value& x) { return smooth<wide_acosh, acosh_slope>(x); }
Value asin(const Value& x) { return smooth<odd<wide_asin>, asin_slope>(x); }
Value asinh(const Value& x) { return smooth<odd<wide_asinh>, asinh_slope>(x); }
Value atan(const Value& x) { return smooth<odd<wide_atan>, atan_slope>(x); }
Value atanh(const Value& x) { return smooth<odd<wide_atanh>, atanh_slope>(x); }

Value atan2(const Value& y, const Value& x) {
  const Value rise = widen(y), run = widen(x);
  // Divide the smaller side by the larger, so neither the ratio nor its derivative overflows.
  const Value is_steep = greater(abs(rise), abs(run));
  const Value larger = where(is_steep, rise, run);
  const Value quotient = where(is_steep, run, rise) / where(equal(larger, 0), 1, larger);
  const Value small =
      atan(where(is_infinite(run) & is_infinite(rise), sign(run) * sign(rise), quotient));
  const Value pi = Builder::of(y).real_scalar(rise.dtype(), std::numbers::pi);
  const Value half_turn = copy_sign(pi, rise);
  const Value level = where(is_negative(run), small + half_turn, small);
  return cast(where(is_steep, half_turn * 0.5 - small, level), y.dtype());
}

}  // namespace braze
