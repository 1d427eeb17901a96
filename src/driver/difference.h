#pragma once

#include "braze/tensor.h"

namespace braze {

/// The largest difference, over the largest finite value of `want`. Infinities and NaNs, and all
/// integers, have to be the same.
double relative_error(const Tensor& got, const Tensor& want);

/// How large that may be for a result that was computed through this type.
double tolerance_of(DType dtype);

}  // namespace braze
