#include "runtime/cuda/product_shape.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace braze::runtime::cuda {
namespace {

/// The most alignment that is reported to cuBLASLt, and all that its fastest kernels need.
/// Reporting more would let the algorithm, and so the rounding, vary with where a tensor was
/// allocated.
constexpr uintptr_t kBestAlignment = 16;

bool is_blas_size(int64_t size) { return size >= 1 && size <= std::numeric_limits<int32_t>::max(); }

uint32_t alignment_of(const void* data) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(data) | kBestAlignment;
  return address & -address;
}

braze_matrix transposed(braze_matrix matrix) {
  std::swap(matrix.row_stride, matrix.column_stride);
  return matrix;
}

/// Describes `matrix` as column-major, or returns nothing if it is not stored that way. The stride
/// of an axis of size 1 is ignored.
std::optional<StoredMatrix> as_stored(const braze_matrix& matrix, int64_t batch, int64_t rows,
                                      int64_t columns) {
  const StoredMatrix stored = {.rows = rows,
                               .columns = columns,
                               .column_stride = columns == 1 ? rows : matrix.column_stride,
                               .batch_stride = batch == 1 ? 0 : matrix.batch_stride,
                               .alignment = alignment_of(matrix.data),
                               .is_transposed = false};
  if ((rows > 1 && matrix.row_stride != 1) || stored.column_stride < rows ||
      !is_blas_size(stored.column_stride) || stored.batch_stride < 0) {
    return std::nullopt;
  }
  return stored;
}

std::optional<StoredMatrix> as_operand(const braze_matrix& matrix, int64_t batch, int64_t rows,
                                       int64_t columns) {
  const auto direct = as_stored(matrix, batch, rows, columns);
  auto flipped = as_stored(transposed(matrix), batch, columns, rows);
  // A single row is valid in both forms, but loads in vectors only as one long column.
  if (!flipped || (direct && rows > 1)) return direct;
  flipped->is_transposed = true;
  return flipped;
}

std::optional<ColumnMajorProduct> with_column_major_result(const braze_matmul& product) {
  const auto a = as_operand(product.a, product.batch, product.m, product.k);
  const auto b = as_operand(product.b, product.batch, product.k, product.n);
  const auto c = as_stored(product.c, product.batch, product.m, product.n);
  if (!a || !b || !c) return std::nullopt;
  return ColumnMajorProduct{.shape = {.dtype = product.dtype,
                                      .allows_tf32 = product.allows_tf32 != 0,
                                      .batch = static_cast<int32_t>(product.batch),
                                      .a = *a,
                                      .b = *b,
                                      .c = *c},
                            .a = product.a.data,
                            .b = product.b.data,
                            .c = const_cast<void*>(product.c.data)};
}

}  // namespace

std::optional<ColumnMajorProduct> to_column_major(const braze_matmul& product) {
  const auto sizes = {product.batch, product.m, product.n, product.k};
  if (!std::ranges::all_of(sizes, is_blas_size)) return std::nullopt;

  // A row-major c is a column-major c^T, which is b^T a^T.
  braze_matmul mirrored = product;
  std::swap(mirrored.m, mirrored.n);
  mirrored.a = transposed(product.b);
  mirrored.b = transposed(product.a);
  mirrored.c = transposed(product.c);
  if (const auto result = with_column_major_result(mirrored)) return result;
  return with_column_major_result(product);
}

}  // namespace braze::runtime::cuda
