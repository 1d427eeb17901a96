#pragma once

// Matrix products, beyond `matmul`.

#include <optional>

#include "braze/ops.h"

namespace braze {

/// `alpha * matmul(a, b) + beta * c`, where `c` is stretched to the product's shape. As in BLAS, a
/// `beta` of 0 drops `c`, even if that holds NaN.
Value gemm(const Value& a, const Value& b, const std::optional<Value>& c, const Operand& alpha = 1,
           const Operand& beta = 1);
/// `x` with its last two axes swapped, if `transposes` is set and it has two.
Value transposed_if(const Value& x, bool transposes);

}  // namespace braze
