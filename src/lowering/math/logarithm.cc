#include <numbers>

#include "lowering/math/floats.h"
#include "lowering/math/functions.h"

namespace braze::math {

Expr log_of_positive(const Expr& x) {
  const auto [m, exponent] = decompose(x, std::numbers::sqrt2 / 2);
  const Expr s = (m - 1) / fma(m, 0.5, 0.5);
  const Expr log_m = fma(s * s * s, polynomial(s * s, format_of(x->dtype).fitted.log), s);
  return fma(cast(exponent, x->dtype), std::numbers::ln2, log_m);
}

Expr log(const Expr& x) {
  Expr result = select(less(x, kInfinity), log_of_positive(x), x);
  result = select(equal(x, 0), -kInfinity, result);
  return select(less(x, 0), kNaN, result);
}

}  // namespace braze::math
