#pragma once

// Exponentials, logarithms and their relatives, beyond the primitive ones.

#include "braze/ops.h"

namespace braze {

/// `log(1 + x)`, accurate near zero.
Value log1p(const Value& x);  // braze.ops
/// `exp(x) - 1`, accurate near zero.
Value expm1(const Value& x);  // braze.ops
/// The logarithm of `x` to `base`. It is exact at powers of `base`, since a floor or a ceiling
/// often follows.
Value logarithm(const Value& x, double base);

Value tan(const Value& x);   // braze.ops
Value sinh(const Value& x);  // braze.ops
Value cosh(const Value& x);  // braze.ops

}  // namespace braze
