#include "lowering/math/floats.h"
#include "lowering/math/functions.h"

namespace braze::math {

// A rational function fitted to erf itself is long, and its rounding noise overshoots 1 all along
// the flat tail. So the rational feeds a cubic whose peak is 1: where erf is flat the cubic is too,
// and forgives both a rough fit and the noise. Fourteen instructions in float32.
Expr erf(const Expr& x) {
  const Coefficients& fitted = format_of(x->dtype).fitted;
  const Expr t = clamp(x, -fitted.erf_limit, fitted.erf_limit);
  const Expr w = in_form(Form::Approximate, t * polynomial(t * t, fitted.erf_numerator) /
                                                polynomial(t * t, fitted.erf_denominator));
  return w * fma(-w, w, fitted.erf_cubic);
}

}  // namespace braze::math
