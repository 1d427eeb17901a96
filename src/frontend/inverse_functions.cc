#include "frontend/inverse_functions.h"

#include <numbers>

#include "frontend/composites.h"

namespace braze {
namespace {

/// The angle of a right triangle with these sides, neither of which is negative.
Value angle(const Value& opposite, const Operand& adjacent) {
  const Value t = minimum(opposite, adjacent) / maximum(opposite, adjacent);
  // The guess is within 0.005, so three terms of the series for what it misses fill a double.
  const Value guess = t / (1 + 0.28 * (t * t));
  const Value slope = tan(guess);
  const Value miss = (t - slope) / (1 + t * slope);
  const Value square = miss * miss;
  const Value smaller = guess + miss * (1 + square * (square * 0.2 - 1.0 / 3));
  return where(greater(opposite, adjacent), std::numbers::pi / 2 - smaller, smaller);
}

/// `near`, until `x` is so large that asinh and acosh are both `log(2 * x)`.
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

/// The formulas have kinks, at 0 and where their cases meet, that the functions do not.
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

}  // namespace braze
