#include "frontend/ops/arithmetic.h"

#include <algorithm>
#include <cmath>

#include "braze/grad.h"
#include "frontend/builder/private_primitives.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/rounding.h"

namespace braze {
namespace {

/// Applies `divide` in the index algebra, which rounds as Python does, so that the result is still
/// known as sizes. Gives nothing unless `a` holds sizes, and `b` is one positive size.
std::optional<Value> divide_sizes(const Value& a, const Value& b,
                                  Index (*divide)(const Index&, const Index&)) {
  Builder& builder = Builder::of(a);
  auto dividends = builder.contents(a);
  const auto divisors = builder.contents(b);
  if (!dividends || !divisors || divisors->size() != 1 || !prove_at_most(1, divisors->front()) ||
      a.dtype() != b.dtype() || !is_signed(a.dtype())) {
    return std::nullopt;
  }
  for (Index& dividend : *dividends) dividend = divide(dividend, divisors->front());
  return cast(builder.sizes(*dividends, broadcast_shapes(builder, a.shape(), b.shape())),
              a.dtype());
}

}  // namespace

Value not_equal(const Operand& a, const Operand& b) { return ~equal(a, b); }
Value greater(const Operand& a, const Operand& b) { return less(b, a); }
Value greater_equal(const Operand& a, const Operand& b) { return less_equal(b, a); }
Value is_nan(const Value& x) { return not_equal(x, x); }

Value clamp(const Value& x, const Operand& low, const Operand& high) {
  return minimum(maximum(x, low), high);
}

Value sign(const Value& x) {
  if (is_unsigned(x.dtype())) return minimum(x, 1);
  const Value unless_negative = where(greater(x, 0), 1, stop_gradient(x));
  return where(less(x, 0), -1, unless_negative);
}

Value is_negative(const Value& x) {
  if (!is_float(x.dtype())) return less(x, 0);
  return less(bits_of(widen(x)), 0);
}

Value copy_sign(const Value& magnitude, const Value& sign) {
  const Value positive = abs(magnitude), negative = -positive;
  return where(is_negative(sign), negative, positive);
}

Value is_infinite(const Value& x) { return equal(abs(x), kInfinity); }

Value is_finite(const Value& x) { return less(abs(x), kInfinity); }

bool is_number(const Operand& x, int64_t number) {
  const auto* real = std::get_if<double>(&x);
  const auto* integer = std::get_if<int64_t>(&x);
  return real != nullptr ? *real == static_cast<double>(number)
                         : integer != nullptr && *integer == number;
}

Value scaled(const Value& x, const Operand& factor) {
  if (is_number(factor, 1)) return x;
  return rounded_once(x, [&](const Value& v) { return v * factor; });
}

Value maximum_number(const Value& a, const Value& b) {
  return where(is_nan(b) | greater_equal(a, b), a, b);
}
Value minimum_number(const Value& a, const Value& b) {
  return where(is_nan(b) | less_equal(a, b), a, b);
}

Value truncate(const Value& x) { return where(less(x, 0), ceil(x), floor(x)); }

Value round_to_decimals(const Value& x, int64_t decimals) {
  if (!is_float(x.dtype())) return x;
  if (decimals == 0) return round(x);
  const double unit = std::pow(10, std::abs(static_cast<double>(decimals)));
  const Value v = widen(x);
  return narrow(decimals > 0 ? round(v * unit) / unit : round(v / unit) * unit, x.dtype());
}

Value size_divisor(const Value& a, const Value& b) {
  Builder& builder = Builder::of(a);
  const auto dividends = builder.contents(a);
  const auto divisors = builder.contents(b);
  if (!dividends || !divisors || divisors->size() != 1) return b;
  const Index& divisor = divisors->front();
  // A divisor that cancels, as in `batch*seq / batch`, may be 0 and needs no requirement.
  const auto cancels = [&](const Index& dividend) {
    return divide_exactly(dividend, divisor).has_value();
  };
  if (interval_of(divisor).min != 0 || std::ranges::all_of(*dividends, cancels) ||
      !builder.facts().assume_at_most(1, divisor)) {
    return b;
  }
  return cast(builder.sizes({max(divisor, 1)}, b.shape()), b.dtype());
}

Value floor_divide(const Value& a, const Value& b) {
  if (const auto sizes = divide_sizes(a, b, operator/)) return *sizes;
  return rounded_once(a, [&](const Value& dividend) {
    const Value divisor = widen(b);
    const Value rest = dividend % divisor;
    const Value overshoots =
        cast(not_equal(rest, 0) & (less(rest, 0) ^ less(divisor, 0)), rest.dtype());
    const Value plain = dividend / divisor;
    if (!is_float(plain.dtype())) return plain - overshoots;
    // `plain` may have rounded up to the next whole number, so its floor could be wrong. `quotient`
    // is within a rounding error of the right whole number.
    const Value quotient = (dividend - rest) / divisor - overshoots;
    const Value below = floor(quotient);
    const Value whole = where(greater(quotient - below, 0.5), below + 1, below);
    const Value zero = copy_sign(filled(plain, {}, 0), plain);
    return where(equal(divisor, 0), floor(plain), where(equal(quotient, 0), zero, whole));
  });
}

Value floor_mod(const Value& a, const Value& b) {
  if (const auto sizes = divide_sizes(a, b, operator%)) return *sizes;
  Value remainder = a % b;
  if (is_unsigned(a.dtype())) return remainder;
  const Value signs_differ = less(remainder, 0) ^ less(b, 0);
  return where(signs_differ & not_equal(remainder, 0), remainder + b, remainder);
}

}  // namespace braze
