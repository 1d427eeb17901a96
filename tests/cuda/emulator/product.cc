#include "product.h"

#include <bit>
#include <cstring>
#include <limits>
#include <numeric>
#include <vector>

#include "failure.h"
#include "ir/dtype.h"

namespace braze::emulator {
namespace {

template <typename T>
T load_as(const std::byte* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <typename T>
void store_as(std::byte* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

DType half_type(cudaDataType type) { return type == CUDA_R_16F ? DType::F16 : DType::BF16; }

/// One matrix of a batch.
class Matrix {
 public:
  Matrix(const Layout& layout, std::byte* batch_start, int64_t index)
      : layout_(layout),
        start_(batch_start + index * layout.batch_stride * layout.element_bytes()) {}

  [[nodiscard]] double load(int64_t row, int64_t column) const {
    if (layout_.type == CUDA_R_64F) return load_as<double>(at(row, column));
    if (layout_.type == CUDA_R_32F) return load_as<float>(at(row, column));
    return decode_half(half_type(layout_.type), load_as<uint16_t>(at(row, column)));
  }

  void store(int64_t row, int64_t column, double value) const {
    if (layout_.type == CUDA_R_64F) return store_as(at(row, column), value);
    const auto single = static_cast<float>(value);
    if (layout_.type == CUDA_R_32F) return store_as(at(row, column), single);
    store_as(at(row, column), encode_half(half_type(layout_.type), single));
  }

 private:
  [[nodiscard]] std::byte* at(int64_t row, int64_t column) const {
    return start_ + (column * layout_.column_stride + row) * layout_.element_bytes();
  }

  const Layout& layout_;
  std::byte* start_;
};

/// Keeps the ten bits of fraction that TF32 has.
double to_tf32(double value) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(static_cast<float>(value)) & 0xffffe000);
}

/// The columns of `matrix`, or else its rows, one after another.
std::vector<double> unpack(const Matrix& matrix, bool by_columns, int64_t count, int64_t length,
                           bool is_tf32) {
  std::vector<double> values;
  values.reserve(count * length);
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = 0; j < length; ++j) {
      const double value = by_columns ? matrix.load(j, i) : matrix.load(i, j);
      values.push_back(is_tf32 ? to_tf32(value) : value);
    }
  }
  return values;
}

bool supports(const Operation& operation, cudaDataType type) {
  switch (operation.compute_type) {
    case CUBLAS_COMPUTE_32F:
      return operation.scale_type == CUDA_R_32F &&
             (type == CUDA_R_32F || type == CUDA_R_16F || type == CUDA_R_16BF);
    case CUBLAS_COMPUTE_32F_FAST_TF32:
      return operation.scale_type == CUDA_R_32F && type == CUDA_R_32F;
    case CUBLAS_COMPUTE_64F:
      return operation.scale_type == CUDA_R_64F && type == CUDA_R_64F;
    default:
      return false;
  }
}

}  // namespace

size_t Layout::element_bytes() const { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }

size_t Layout::extent_bytes() const {
  return ((batch - 1) * batch_stride + (columns - 1) * column_stride + rows) * element_bytes();
}

void Product::check() const {
  const auto& [a, b, c, d] = layouts;
  constexpr int64_t kMax = std::numeric_limits<int32_t>::max();
  for (const Layout& layout : layouts) {
    require(layout.type == d.type && supports(operation, d.type), CUDA_ERROR_NOT_SUPPORTED,
            "these types do not go together");
    require(layout.rows > 0 && layout.columns > 0 && layout.batch > 0, CUDA_ERROR_INVALID_VALUE,
            "a matrix is empty");
    require(layout.column_stride >= layout.rows, CUDA_ERROR_INVALID_VALUE,
            "a leading dimension is less than the number of rows");
    require(layout.batch == d.batch, CUDA_ERROR_INVALID_VALUE, "the batch counts differ");
    require(layout.columns <= kMax && layout.column_stride <= kMax && layout.batch_stride >= 0,
            CUDA_ERROR_NOT_SUPPORTED, "a size or a stride is out of range");
  }
  for (const int32_t transposes : {operation.transposes_a, operation.transposes_b}) {
    require(transposes == CUBLAS_OP_N || transposes == CUBLAS_OP_T, CUDA_ERROR_INVALID_VALUE,
            "an operand's transformation is unknown");
  }
  const auto sizes = [](const Layout& layout, bool transposes) {
    return transposes ? std::pair(layout.columns, layout.rows)
                      : std::pair(layout.rows, layout.columns);
  };
  const auto [m, k] = sizes(a, operation.transposes_a);
  require(sizes(b, operation.transposes_b) == std::pair(k, d.columns) && m == d.rows &&
              sizes(c, false) == sizes(d, false),
          CUDA_ERROR_INVALID_VALUE, "the matrices' sizes do not match");
  require(d.batch == 1 || d.batch_stride > 0, CUDA_ERROR_INVALID_VALUE,
          "the results of the batch overlap");
}

void Product::compute(double alpha, double beta, const std::array<std::byte*, 4>& matrices) const {
  const int64_t m = layouts[3].rows;
  const int64_t n = layouts[3].columns;
  const int64_t k = operation.transposes_a ? layouts[0].rows : layouts[0].columns;
  const bool is_tf32 = operation.compute_type == CUBLAS_COMPUTE_32F_FAST_TF32;
  for (int64_t index = 0; index < layouts[3].batch; ++index) {
    const auto matrix = [&](int which) { return Matrix(layouts[which], matrices[which], index); };
    const std::vector<double> rows = unpack(matrix(0), operation.transposes_a, m, k, is_tf32);
    const std::vector<double> columns = unpack(matrix(1), !operation.transposes_b, n, k, is_tf32);
    for (int64_t i = 0; i < m; ++i) {
      const double* row = &rows[i * k];
      for (int64_t j = 0; j < n; ++j) {
        const double product = alpha * std::inner_product(row, row + k, &columns[j * k], 0.0);
        matrix(3).store(i, j, beta == 0 ? product : product + beta * matrix(2).load(i, j));
      }
    }
  }
}

}  // namespace braze::emulator
