#pragma once

// Recognises the matrix products that are plain enough to hand to a BLAS, such as cuBLASLt.

#include <optional>

#include "ir/kernel/kernel.h"

namespace braze {

/// A batch of matrices in a buffer. `row_stride` or `column_stride` is 1.
struct Matrices {
  BufferId buffer;
  Index offset;
  Index batch_stride, row_stride, column_stride;
};

/// c[m, n] = a[m, k] times b[k, n], for each of `batch` sets of matrices.
struct Matmul {
  DType dtype;
  Index batch, m, n, k;
  Matrices a, b, c;
  /// Whether float32 operands may be rounded to TF32, for speed.
  bool allows_tf32 = false;
};

/// `stage` as a float Matmul, if it is one. All of its buffers must be addressed by flat offsets.
std::optional<Matmul> find_matmul(const Stage& stage);
/// `kernel` as a float Matmul, if it only computes and stores one.
std::optional<Matmul> find_matmul(const Kernel& kernel);

}  // namespace braze
