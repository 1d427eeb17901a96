#include "frontend/floor_division.h"

#include "frontend/composites.h"

namespace braze {

Value floor_divide(const Value& a, const Value& b) {
  return rounded_once(a, [&](const Value& dividend) {
    const Value divisor = widen(b);
    const Value rest = dividend % divisor;
    const Value overshoots =
        cast(not_equal(rest, 0) & (less(rest, 0) ^ less(divisor, 0)), rest.dtype());
    const Value plain = dividend / divisor;
    if (!is_float(plain.dtype())) return plain - overshoots;
    // `plain` may have rounded up to the next whole number. This is whole, but for its rounding.
    const Value quotient = (dividend - rest) / divisor - overshoots;
    const Value below = floor(quotient);
    const Value whole = where(greater(quotient - below, 0.5), below + 1, below);
    const Value zero = copy_sign(filled(plain, {}, 0), plain);
    return where(equal(divisor, 0), floor(plain), where(equal(quotient, 0), zero, whole));
  });
}

}  // namespace braze
