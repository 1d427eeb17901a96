#pragma once

// The primitives that move elements without looking at them. `ir/graph/graph.h` defines each.

#include <span>
#include <vector>

#include "braze/tensor.h"
#include "ir/interpreter/positions.h"

namespace braze::reference {

Tensor reshape(const Tensor& x, const Sizes& shape);
Tensor transpose(const Tensor& x, const std::vector<int>& axes, const Sizes& shape);
Tensor broadcast(const Tensor& x, const Sizes& shape);
Tensor slice(const Tensor& x, int axis, int64_t start, int64_t step, const Sizes& shape);
Tensor strided(const Tensor& x, const std::vector<int>& axes, const Sizes& steps,
               const Sizes& shape);
Tensor concat(std::span<const Tensor> parts, int axis, const Sizes& shape);
/// For each position in `shape`, the row-major offset that a gather or scatter reaches in a tensor
/// of shape `source`. Throws Error for an index out of range.
Sizes indexed_places(const Sizes& source, const std::vector<int>& axes,
                     std::span<const Tensor> subscripts, const Sizes& shape);
Tensor gather(const Tensor& x, const Sizes& places, const Sizes& shape);

}  // namespace braze::reference
