// With integers a and m, |x| = a 2^(d + e) and |y| = m 2^e, so the remainder is (a 2^d mod m) 2^e.
// Squaring finds 2^d mod m in a few steps however large d is, where long division would need a
// loop.

#include <cmath>

#include "lowering/math/double_double.h"
#include "lowering/math/floats.h"
#include "lowering/math/functions.h"

namespace braze::math {
namespace {

/// Exact arithmetic modulo a float's significand, on integers held in float64.
class Residues {
 public:
  Residues(Expr modulus, DType source, const Target& target)
      : modulus_(std::move(modulus)), products_fit_(source == DType::F32), target_(target) {}

  /// Reduces `a`, of magnitude at most twice the modulus, to a residue of magnitude up to about
  /// half the modulus.
  [[nodiscard]] Expr centre(const Expr& a) const {
    return fma(-round(a * (1 / modulus_)), modulus_, a);
  }

  /// Takes centred operands. The result is smaller than the modulus, and may be negative.
  [[nodiscard]] Expr multiply(const Expr& a, const Expr& b) const {
    const Expr quotient = round(a * b / modulus_);
    if (products_fit_) return fma(-quotient, modulus_, a * b);
    const DoubleDouble product = exact_product(a, b, target_);
    const DoubleDouble multiple = exact_product(quotient, modulus_, target_);
    return product.high - multiple.high - multiple.low + product.low;
  }

  /// The centred residue of 2^exponent, for an int32 `exponent` that is the difference of two
  /// floats' exponents.
  [[nodiscard]] Expr two_to_the(const Expr& exponent) const {
    // The exponent's remaining high bits give a power that is still below half the modulus.
    const int squarings = products_fit_ ? 4 : 6;
    Expr power = power_of_two(DType::F64, exponent >> squarings);
    for (int bit = squarings - 1; bit >= 0; --bit) {
      power = centre(multiply(power, power) * power_of_two(DType::F64, exponent >> bit & 1));
    }
    return power;
  }

 private:
  Expr modulus_;
  bool products_fit_;
  const Target& target_;
};

}  // namespace

Expr remainder(const Expr& x, const Expr& y, const Target& target) {
  const int fraction_bits = format_of(x->dtype).fraction_bits;
  const auto as_integer = [&](const Expr& value) {
    const auto [significand, exponent] = decompose(abs(value), 1);
    return Scientific{cast(significand, DType::F64) * std::ldexp(1, fraction_bits),
                      exponent - fraction_bits};
  };
  const auto [a, a_exponent] = as_integer(x);
  const auto [m, m_exponent] = as_integer(y);
  const Residues residues(m, x->dtype, target);
  const Expr residue =
      residues.multiply(residues.centre(a), residues.two_to_the(a_exponent - m_exponent));
  const Expr least = abs(select(less(residue, 0), residue + m, residue));
  const Expr value = times_sign_of(cast(scale(least, m_exponent), x->dtype), x);
  const Expr is_defined = less(abs(x), kInfinity) & less(0, abs(y));
  return select(is_defined, select(less(abs(x), abs(y)), x, value), kNaN);
}

}  // namespace braze::math
