#pragma once

// Small tools for taking float32 and float64 expressions apart and putting them together.

#include <limits>
#include <span>

#include "ir/kernel/expr.h"
#include "lowering/math/coefficients.h"

namespace braze::math {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

struct Format {
  /// The signed integer type of the same width.
  DType integer;
  int fraction_bits;
  int bias;
  const Coefficients& fitted;
};

Format format_of(DType dtype);

Expr bits_of(const Expr& x);
Expr abs(const Expr& x);
Expr floor(const Expr& x);
Expr round(const Expr& x);
Expr is_nan(const Expr& x);
/// `x`, negated where `sign` has its sign bit set.
Expr times_sign_of(const Expr& x, const Expr& sign);

/// One instruction each. NaN passes through.
Expr at_least(const Expr& x, double low);
Expr at_most(const Expr& x, double high);
inline Expr clamp(const Expr& x, double low, double high) {
  return at_most(at_least(x, low), high);
}

/// By Horner's rule. The constant term comes first.
Expr polynomial(const Expr& x, std::span<const double> coefficients);

/// The number `significand * 2^exponent`. The exponent is an int32.
struct Scientific {
  Expr significand;
  Expr exponent;
};

/// For finite, positive `x`, subnormals included. The significand is in [low, 2 * low).
Scientific decompose(const Expr& x, double low);
/// For an int32 `exponent` that gives a normal number.
Expr power_of_two(DType dtype, const Expr& exponent);
/// `x * 2^exponent`, for an exponent of up to twice what `power_of_two` accepts. Underflows
/// gradually.
Expr scale(const Expr& x, const Expr& exponent);

}  // namespace braze::math
