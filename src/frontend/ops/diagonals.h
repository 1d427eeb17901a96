#pragma once

// Diagonals and triangles. Diagonal `k` lies `k` places above the main one.

#include <cstdint>

#include "braze/ops.h"

namespace braze {

/// For each element of the matrices `x`, the number of its diagonal.
Value diagonal_numbers(const Value& x);
/// The matrices `x`, with zeros on one side of diagonal `k`.
Value triangle(const Value& x, const Operand& k, bool keeps_upper);
/// Diagonal `k` of two axes of `x`, as a last axis in their place.
Value diagonal(const Value& x, int first, int second, int64_t k);
/// Square matrices that have the last axis of `x` as diagonal `k`, and `fill` elsewhere.
Value on_diagonal(const Value& x, int64_t k, const Operand& fill);

}  // namespace braze
