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

}  // namespace

Value acos(const Value& x) { return rounded_once(x, wide_acos); }
Value acosh(const Value& x) { return rounded_once(x, wide_acosh); }
Value asin(const Value& x) { return rounded_once(x, odd<wide_asin>); }
Value asinh(const Value& x) { return rounded_once(x, odd<wide_asinh>); }
Value atan(const Value& x) { return rounded_once(x, odd<wide_atan>); }
Value atanh(const Value& x) { return rounded_once(x, odd<wide_atanh>); }

}  // namespace braze
