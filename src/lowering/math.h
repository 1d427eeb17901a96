#pragma once

#include "ir/kernel/expr.h"
#include "target/target.h"

namespace braze {

/// If `e` is an op that the target has no instruction for, the same value in ops that it has; or
/// else `e`. Looks only at the top node. Covers exp, log, tanh, erf, sigmoid, sin, cos, pow, the
/// float remainder, random bits, and casts to and from halves. The result is branch-free and calls
/// nothing.
Expr expand_math(const Expr& e, const Target& target);

}  // namespace braze
