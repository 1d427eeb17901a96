#pragma once

#include "ir/kernel/expr.h"
#include "target/target.h"

namespace braze {

/// If the target has no instruction for the op `e`, returns the same value in ops that it has.
/// Otherwise returns `e`. Looks only at the top node. Covers exp, log, tanh, erf, sigmoid, sin,
/// cos, pow, the float remainder, random bits, an Fma that must round twice, and casts to and from
/// halves. The result is branch-free and calls nothing.
Expr expand_math(const Expr& e, const Target& target);

}  // namespace braze
