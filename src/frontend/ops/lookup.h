#pragma once

#include "braze/ops.h"
#include "braze/tensor.h"

namespace braze {

/// For each element of `x`, the one of `values` that is beside its equal in `keys`; or else the one
/// element of `fallback`. A NaN matches a NaN, and the last of equal keys wins.
Value mapped(const Value& x, const Tensor& keys, const Tensor& values, const Tensor& fallback);

}  // namespace braze
