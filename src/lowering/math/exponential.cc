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

/// Rounds `x * factor` by adding a number so large that the sum has no fraction bits. The sum's
/// low bits then hold the integer, so nothing needs converting.
Rounded round_product(const Expr& x, double factor, int field_offset) {
  const int shift = format_of(x->dtype).fraction_bits;
  const double magic = std::ldexp(1.5, shift) + field_offset;
  const Expr sum = fma(x, factor, magic);
  return {sum - magic, bits_of(sum) << shift};
}

/// x - n ln 2
Expr reduce(const Expr& x, const Expr& n) {
  const Coefficients& fitted = format_of(x->dtype).fitted;
  return fma(n, -fitted.ln2_low, fma(n, -fitted.ln2_high, x));
}

/// `factor * e^r`, where the factor is a power of two and so costs nothing.
Expr exp_of_reduced(const Expr& r, double factor) {
  std::vector<double> terms = format_of(r->dtype).fitted.exp;
  for (double& term : terms) term *= factor;
  return fma(polynomial(r, terms), r, factor);
}

}  // namespace

Expr exp(const Expr& x) {
  const Coefficients& fitted = format_of(x->dtype).fitted;
  const auto [n, field] = round_product(x, log2e, 0);
  // An integer addition reaches both ends of the normal range, and beyond them its garbage meets
  // no float arithmetic that a subnormal could stall.
  const Expr normal = bitcast(bits_of(exp_of_reduced(reduce(x, n), 1)) + field, x->dtype);
  const Expr flushed = select(less(x, fitted.exp_min), 0, normal);
  return select(less_equal(x, fitted.exp_max), flushed, x + kInfinity);
}

Expr exp_of_nonpositive(const Expr& x) {
  // As 2e^r * 2^(n-1). The first factor is above 1, so the product stays normal until the second
  // factor's exponent field reaches 0, at the clamp, and makes it 0.
  const int field_offset = format_of(x->dtype).bias - 1;
  const Expr clamped = at_least(x, -field_offset * ln2);
  const auto [n, field] = round_product(clamped, log2e, field_offset);
  return exp_of_reduced(reduce(clamped, n), 2) * bitcast(field, x->dtype);
}

Expr sigmoid(const Expr& x) {
  // With c = r coth(r/2), e^r is (c + r) / (c - r). That quotient and the sigmoid's own share one
  // division, and c needs half the terms that e^r would.
  const Format format = format_of(x->dtype);
  // 2^n is infinite at one clamp, and at the other too small to change a sum.
  const Expr negated = -clamp(x, -(format.bias + 1) * ln2, (format.fraction_bits + 3) * ln2);
  const auto [n, field] = round_product(negated, log2e, format.bias);
  const Expr r = reduce(negated, n);
  const Expr c = fma(polynomial(r * r, format.fitted.sigmoid), r * r, 2);
  return (c - r) / fma(bitcast(field, x->dtype), c + r, c - r);
}

Expr tanh(const Expr& x) {
  // With |x| = n ln 2 / 2 + r and c = r coth(r), e^2|x| is 2^n (c + r) / (c - r). So with
  // h = (2^n - 1) / 2, tanh |x| is (h (c + r) + r) / (h (c + r) + c). Nothing cancels near 0,
  // where h is 0, and since r < c no result exceeds 1.
  const Format format = format_of(x->dtype);
  const Expr magnitude = at_most(abs(x), (format.fraction_bits + 4) * ln2 / 2);
  const auto [n, field] = round_product(magnitude, 2 * log2e, format.bias - 1);
  // One part of ln 2 is enough: tanh flattens faster than the error grows.
  const Expr r = fma(n, -ln2 / 2, magnitude);
  const Expr c = fma(polynomial(r * r, format.fitted.tanh), r * r, 1);
  const Expr h = bitcast(field, x->dtype) - 0.5;
  return times_sign_of(fma(h, c + r, r) / fma(h, c + r, c), x);
}

}  // namespace braze::math
