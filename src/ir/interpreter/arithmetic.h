#pragma once

// The primitives that compute. They work in float64, int64 or uint64, and return their results in
// that wide type: a `cast` then rounds or wraps them.

#include <span>

#include "braze/tensor.h"
#include "ir/interpreter/positions.h"
#include "ir/op.h"

namespace braze::reference {

/// `x` converted to `dtype`. If it has that dtype already, the result shares its elements.
Tensor cast(const Tensor& x, DType dtype);
/// The bits of the floats `x`, as float32 for a `dtype` of int32 and as float64 for int64.
Tensor bits_of(const Tensor& x, DType dtype);
/// Any elementwise op but a cast or bitcast. Throws Error for an integer division by zero.
Tensor elementwise(Op op, std::span<const Tensor> operands);
/// Folds the axes of `x` that have size 1 in `shape`.
Tensor reduce(Op combiner, const Tensor& x, const Sizes& shape);
Tensor scan(Op combiner, const Tensor& x, int axis);
Tensor sorted_places(const Tensor& keys);
/// `x`, with each `updates[i]` in turn combined into the element at the offset `places[i]`.
Tensor scatter(Op combiner, const Tensor& x, const Sizes& places, const Tensor& updates);
Tensor dot(const Tensor& a, const Tensor& b, int depth_rank, const Sizes& shape);

}  // namespace braze::reference
