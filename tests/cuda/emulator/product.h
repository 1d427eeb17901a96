#pragma once

// A matrix product as cuBLASLt describes it: D = alpha op(A) op(B) + beta C.

#include <cublasLt.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace braze::emulator {

/// A batch of column-major matrices. Strides count elements.
struct Layout {
  cudaDataType type;
  int64_t rows;
  int64_t columns;
  int64_t column_stride;
  int32_t batch = 1;
  int64_t batch_stride = 0;

  [[nodiscard]] size_t element_bytes() const;
  /// The bytes from the first element to the end of the last.
  [[nodiscard]] size_t extent_bytes() const;
};

struct Operation {
  cublasComputeType_t compute_type;
  cudaDataType scale_type;
  int32_t transposes_a = CUBLAS_OP_N;
  int32_t transposes_b = CUBLAS_OP_N;
};

struct Product {
  Operation operation;
  /// The layouts of A, B, C and D.
  std::array<Layout, 4> layouts;

  /// Fails unless the documentation allows these types and sizes together.
  void check() const;
  /// Sums in float64, and rounds once. C is not read when `beta` is 0.
  void compute(double alpha, double beta, const std::array<std::byte*, 4>& matrices) const;
};

}  // namespace braze::emulator
