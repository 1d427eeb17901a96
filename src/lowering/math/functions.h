#pragma once

// The expansions behind `expand_math`. Floats are float32 or float64 unless it says otherwise.
// Every formula keeps its accuracy whether Fma rounds once or twice; docs/numerics.md has figures.

#include "ir/kernel/expr.h"
#include "target/target.h"

namespace braze::math {

Expr exp(const Expr& x);
/// A shorter `exp`, for an `x` that is at most 0, or NaN.
Expr exp_of_nonpositive(const Expr& x);
Expr sigmoid(const Expr& x);
Expr tanh(const Expr& x);
Expr log(const Expr& x);
/// Leaves out the special cases: `x` is finite and positive.
Expr log_of_positive(const Expr& x);
Expr erf(const Expr& x);
Expr sin(const Expr& x);
Expr cos(const Expr& x);
Expr float_power(const Expr& x, const Expr& y, const Target& target);
Expr integer_power(const Expr& x, const Expr& y);
/// C's fmod, exact for all operands.
Expr remainder(const Expr& x, const Expr& y, const Target& target);
Expr random_bits(const Expr& counter, const Expr& key);
/// A cast from or to a half type.
Expr half_cast(const Expr& x, DType dtype, const Target& target);

}  // namespace braze::math
