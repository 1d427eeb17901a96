#pragma once

// Restates a strided matrix product in the column-major terms of cuBLASLt.

#include <compare>
#include <cstdint>
#include <optional>

#include "runtime/descriptor.h"

namespace braze::runtime::cuda {

/// A batch of column-major matrices in memory. Strides count elements.
struct StoredMatrix {
  int64_t rows;
  int64_t columns;
  int64_t column_stride;
  int64_t batch_stride;
  uint32_t alignment;  // of the first element, in bytes
  bool is_transposed;  // whether the product uses its transpose

  auto operator<=>(const StoredMatrix&) const = default;
};

/// Everything that cuBLASLt's choice of an algorithm depends on.
struct ProductShape {
  int64_t dtype;
  bool allows_tf32;
  int32_t batch;
  StoredMatrix a, b, c;

  auto operator<=>(const ProductShape&) const = default;
};

struct ColumnMajorProduct {
  ProductShape shape;
  const void* a;
  const void* b;
  void* c;
};

/// Restates a product as BLAS takes it. Gives nothing if a size is 0 or beyond 32 bits, or if a
/// matrix is contiguous along neither of its axes.
std::optional<ColumnMajorProduct> to_column_major(const braze_matmul& product);

}  // namespace braze::runtime::cuda
