#pragma once

// How far a computed tensor is from the expected one, and how far it may be.

#include "braze/tensor.h"

namespace braze {

/// The largest absolute difference, divided by the largest finite magnitude in `want`. It is
/// infinite if the shapes differ, or if an infinity or a NaN does not match. Unequal integers
/// always give more than 0.
double relative_error(const Tensor& got, const Tensor& want);

/// The largest acceptable `relative_error` for a result that was computed through `dtype`.
double tolerance_of(DType dtype);

}  // namespace braze
