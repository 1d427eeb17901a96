#pragma once

// Products that are plain enough for a BLAS.

#include <optional>

#include "ir/kernel/kernel.h"

namespace braze {

/// Matrices in a buffer, with a stride of 1 along their rows or their columns.
struct Matrices {
  BufferId buffer;
  Index offset;
  Index batch_stride, row_stride, column_stride;
};

/// c[m, n] = a[m, k] times b[k, n], for each of `batch`.
struct Matmul {
  DType dtype;
  Index batch, m, n, k;
  Matrices a, b, c;
  /// Whether float32 operands may lose bits for speed.
  bool allows_tf32 = false;
};

/// The float product that `stage`, whose buffers all have flat offsets, is.
std::optional<Matmul> find_matmul(const Stage& stage);
/// The float product that `kernel` stores, if it does nothing else.
std::optional<Matmul> find_matmul(const Kernel& kernel);

}  // namespace braze
