// Exp and its relatives. Each writes its argument as n ln 2 + r, approximates a function of the
// small r, and makes 2^n by shifting n into an exponent field.

#include <cmath>
#include <numbers>
#include <vector>

#include "lowering/math/floats.h"
#include "lowering/math/functions.h"

namespace braze::math {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

struct Rounded {
  /// An integer n, as a float.
  Expr n;
  /// The bits of a float with no fraction and the exponent field `n + field_offset`.
  Expr field;
};

/// A number so large that a sum with it has no fraction bits. The sum's low bits then hold an
/// integer, raised by `field_offset`, so nothing needs converting.
Expr shifter(DType dtype, int field_offset) {
  return real_literal(dtype, std::ldexp(1.5, format_of(dtype).fraction_bits) + field_offset);
}

/// Rounds `x * factor` by adding a `shifter`.
Rounded round_product(const Expr& x, double factor, const Expr& shifter) {
  const Expr sum = fma(x, factor, shifter);
  return {sum - shifter, bits_of(sum) << format_of(x->dtype).fraction_bits};
}

/// The k for which 2^(n+k) is normal whenever e^r 2^n does not round to 0. For the next lower n,
/// the exponent field of 2^(n+k) is 0, so very negative arguments give 0 with no subnormal on the
/// way.
int subnormal_lift(const Format& format) { return format.fraction_bits + 1; }

/// x - n ln 2
Expr reduce(const Expr& x, const Expr& n) {
  const Coefficients& fitted = format_of(x->dtype).fitted;
  return fma(n, -fitted.ln2_low, fma(n, -fitted.ln2_high, x));
}

/// A polynomial's `terms` times `factor`, a power of two. Scaling them here costs no instruction
/// and no rounding at run time.
std::vector<double> scaled(std::vector<double> terms, double factor) {
  for (double& term : terms) term *= factor;
  return terms;
}

/// `factor * e^r`, where the factor is a power of two.
Expr exp_of_reduced(const Expr& r, double factor) {
  return fma(polynomial(r, scaled(format_of(r->dtype).fitted.exp, factor)), r, factor);
}

}  // namespace

Expr exp(const Expr& x) {
  // As e^r * 2^(n+k) * 2^-k, where k keeps the middle factor normal at either end of the range.
  const Format format = format_of(x->dtype);
  const int lift = subnormal_lift(format);
  const Expr clamped = clamp(x, -(format.bias + lift) * ln2, (format.bias + 1.25) * ln2);
  const Expr is_small = less(x, 0);
  const auto [n, field] = round_product(
      clamped, log2e,
      select(is_small, shifter(x->dtype, format.bias + lift), shifter(x->dtype, format.bias - 1)));
  return exp_of_reduced(reduce(clamped, n), 1) * bitcast(field, x->dtype) *
         select(is_small, real_literal(x->dtype, std::ldexp(1, -lift)), 2);
}

Expr exp_of_nonpositive(const Expr& x) {
  // As in `exp`, with one k, whose factor joins the polynomial's coefficients.
  const Format format = format_of(x->dtype);
  const int lift = subnormal_lift(format);
  const Expr clamped = at_least(x, -(format.bias + lift) * ln2);
  const auto [n, field] = round_product(clamped, log2e, shifter(x->dtype, format.bias + lift));
  return exp_of_reduced(reduce(clamped, n), std::ldexp(1, -lift)) * bitcast(field, x->dtype);
}

Expr sigmoid(const Expr& x) {
  // With c = r coth(r/2), e^r is (c + r) / (c - r). That quotient and the sigmoid's own share one
  // division, and c needs half the terms that e^r would.
  const Format format = format_of(x->dtype);
  // The numerator and the denominator are both scaled by 2^-k, so that 2^(n-k) is finite for any
  // nonzero result. That power is infinite at the lower clamp of x, and at the upper clamp too
  // small to change a sum.
  const int lift = subnormal_lift(format);
  const double lowered = std::ldexp(1, -lift);
  const Expr negated = -clamp(x, -(format.bias + lift + 1) * ln2, (lift + 2) * ln2);
  const auto [n, field] = round_product(negated, log2e, shifter(x->dtype, format.bias - lift));
  const Expr r = reduce(negated, n);
  const Expr c = fma(polynomial(r * r, scaled(format.fitted.sigmoid, lowered)), r * r, 2 * lowered);
  const Expr difference = fma(r, -lowered, c);
  return difference / fma(bitcast(field, x->dtype), fma(c, 1 / lowered, r), difference);
}

Expr tanh(const Expr& x) {
  // With |x| = n ln 2 / 2 + r and c = r coth(r), e^2|x| is 2^n (c + r) / (c - r). So with
  // h = (2^n - 1) / 2, tanh |x| is (h (c + r) + r) / (h (c + r) + c). Nothing cancels near 0,
  // where h is 0, and since r < c no result exceeds 1.
  const Format format = format_of(x->dtype);
  const Expr magnitude = at_most(abs(x), (format.fraction_bits + 4) * ln2 / 2);
  const auto [n, field] = round_product(magnitude, 2 * log2e, shifter(x->dtype, format.bias - 1));
  // One part of ln 2 is enough: tanh flattens faster than the error grows.
  const Expr r = fma(n, -ln2 / 2, magnitude);
  const Expr c = fma(polynomial(r * r, format.fitted.tanh), r * r, 1);
  const Expr h = bitcast(field, x->dtype) - 0.5;
  return times_sign_of(fma(h, c + r, r) / fma(h, c + r, c), x);
}

}  // namespace braze::math
