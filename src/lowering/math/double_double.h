#pragma once

// Sums and products of float64 expressions that keep their rounding errors.

#include "ir/kernel/expr.h"
#include "target/target.h"

namespace braze::math {

/// The number `high + low`, where `low` is about the size of `high`'s last bit, or less.
struct DoubleDouble {
  Expr high;
  Expr low;
};

/// For |a| >= |b|, or a = 0.
inline DoubleDouble exact_sum(const Expr& a, const Expr& b) {
  const Expr sum = a + b;
  return {sum, b - (sum - a)};
}

/// Two parts of 26 bits each, whose products are exact (Veltkamp's splitting).
inline DoubleDouble split(const Expr& x) {
  const Expr spread = x * (0x1p27 + 1);
  const Expr high = spread - (spread - x);
  return {high, x - high};
}

/// For operands and a product that are far from overflowing.
inline DoubleDouble exact_product(const Expr& a, const Expr& b, const Target& target) {
  const Expr product = a * b;
  if (target.has_fma) return {product, fma(a, b, -product)};
  const DoubleDouble x = split(a), y = split(b);
  return {product, x.high * y.high - product + x.high * y.low + x.low * y.high + x.low * y.low};
}

/// For |a| >= |b|, or a = 0.
inline DoubleDouble add(const DoubleDouble& a, const DoubleDouble& b) {
  const auto [high, error] = exact_sum(a.high, b.high);
  return exact_sum(high, error + a.low + b.low);
}

inline DoubleDouble multiply(const DoubleDouble& a, const DoubleDouble& b, const Target& target) {
  const auto [high, error] = exact_product(a.high, b.high, target);
  return {high, fma(a.high, b.low, fma(a.low, b.high, error))};
}

inline DoubleDouble divide(const DoubleDouble& a, const DoubleDouble& b, const Target& target) {
  const Expr quotient = a.high / b.high;
  const DoubleDouble back = exact_product(quotient, b.high, target);
  return {quotient, (a.high - back.high - back.low + a.low - quotient * b.low) / b.high};
}

inline DoubleDouble extend(const Expr& x) { return {x, real_literal(DType::F64, 0)}; }

}  // namespace braze::math
