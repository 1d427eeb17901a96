#pragma once

// Elementwise tests, signs, roundings and quotients.

#include "braze/ops.h"

namespace braze {

/// -1, 0 or 1. NaN stays NaN.
Value sign(const Value& x);  // braze.ops
/// For floats, the sign bit: it is set in -0, and in some NaNs.
Value is_negative(const Value& x);
Value copy_sign(const Value& magnitude, const Value& sign);
Value is_infinite(const Value& x);
Value is_finite(const Value& x);

/// Whether `x` is a plain number, and equal to `number`.
bool is_number(const Operand& x, int64_t number);
/// `x * factor`; or `x` itself, if the factor is the number 1.
Value scaled(const Value& x, const Operand& factor);
/// As `maximum` and `minimum`, but a NaN loses to any number. At a tie, `a` gets the gradient.
Value maximum_number(const Value& a, const Value& b);
Value minimum_number(const Value& a, const Value& b);

/// Rounds floats towards zero.
Value truncate(const Value& x);
/// Rounds to a multiple of `10^-decimals`. Integers stay as they are.
Value round_to_decimals(const Value& x, int64_t decimals);

/// The divisor `b`, made provably positive if `a` and `b` hold sizes, so that their quotient is a
/// size too. A run in which `b` is 0 is then refused at the start.
Value size_divisor(const Value& a, const Value& b);
/// `a // b`, step for step as Python, NumPy, PyTorch and Paddle compute it.
Value floor_divide(const Value& a, const Value& b);
/// The remainder with the sign of `b`, as in Python.
Value floor_mod(const Value& a, const Value& b);

}  // namespace braze
