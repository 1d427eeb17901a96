// How the runtime hands a braze_matmul to cuBLASLt.

#include "runtime/cuda/products.h"

#include "cuda/card_support.h"

namespace braze::test {
namespace {

using runtime::cuda::DeviceBuffer;
using runtime::cuda::ProductLauncher;
using runtime::cuda::ProductLibrary;

constexpr int64_t kElements = 256;

/// Small whole numbers, whose products every dtype holds exactly.
Tensor whole_numbers(DType dtype, int64_t step) {
  Tensor tensor(dtype, {kElements});
  for (int64_t i = 0; i < kElements; ++i) tensor.set_real(i, static_cast<double>(i * step % 7 - 3));
  return tensor;
}

/// The stride between rows or columns has two elements of padding.
braze_matrix padded(int64_t rows, int64_t columns, bool is_row_major) {
  return is_row_major ? braze_matrix{nullptr, 64, columns + 2, 1}
                      : braze_matrix{nullptr, 64, 1, rows + 2};
}

/// Bits 0, 1 and 2 of `row_major` say whether a, b and c are row-major.
braze_matmul product_of(int64_t m, int64_t n, int64_t k, int row_major = 7) {
  return {.dtype = BRAZE_FLOAT32,
          .allows_tf32 = 0,
          .batch = 3,
          .m = m,
          .n = n,
          .k = k,
          .a = padded(m, k, (row_major & 1) != 0),
          .b = padded(k, n, (row_major & 2) != 0),
          .c = padded(m, n, (row_major & 4) != 0)};
}

/// Changes only the elements of `c` that the product covers.
void multiply_on_host(const braze_matmul& product, const Tensor& a, const Tensor& b, Tensor& c,
                      int64_t offset) {
  for (int64_t batch = 0; batch < product.batch; ++batch) {
    const auto at = [&](const braze_matrix& matrix, int64_t row, int64_t column) {
      return offset + batch * matrix.batch_stride + row * matrix.row_stride +
             column * matrix.column_stride;
    };
    for (int64_t i = 0; i < product.m; ++i) {
      for (int64_t j = 0; j < product.n; ++j) {
        double sum = 0;
        for (int64_t k = 0; k < product.k; ++k) {
          sum += a.real(at(product.a, i, k)) * b.real(at(product.b, k, j));
        }
        c.set_real(at(product.c, i, j), sum);
      }
    }
  }
}

enum class Outcome { Right, Wrong, Declined };

class CudaProducts : public testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(cuCtxSynchronize(), CUDA_SUCCESS); }

  /// Each matrix starts `offset` elements into its allocation.
  Outcome multiply(braze_matmul product, const Tensor& a, int64_t offset = 0) {
    const Tensor b = whole_numbers(a.dtype(), 3);
    Tensor c = whole_numbers(a.dtype(), 1);
    const CardTensor card_a(queue_, a), card_b(queue_, b), card_c(queue_, c);
    const size_t skipped = offset * braze_dtype_size(static_cast<braze_dtype>(product.dtype));
    product.a.data = card_a.data() + skipped;
    product.b.data = card_b.data() + skipped;
    product.c.data = card_c.data() + skipped;
    auto* const stream = static_cast<runtime::cuda::Stream>(queue_.stream);
    if (!products_.multiply(product, workspace_, stream)) return Outcome::Declined;

    multiply_on_host(product, a, b, c, offset);
    const Tensor actual = card_c.read();
    for (int64_t i = 0; i < kElements; ++i) {
      if (actual.real(i) != c.real(i)) return Outcome::Wrong;
    }
    return Outcome::Right;
  }

  Outcome multiply(const braze_matmul& product, int64_t offset = 0) {
    return multiply(product, whole_numbers(static_cast<DType>(product.dtype), 2), offset);
  }

 private:
  OnCard on_card_;
  Queue queue_;
  ProductLibrary library_;
  ProductLauncher products_{library_};
  DeviceBuffer workspace_;
};

TEST_F(CudaProducts, TakeEveryMixOfRowAndColumnMajorMatrices) {
  for (int row_major = 0; row_major < 8; ++row_major) {
    for (int unit_axes = 0; unit_axes < 8; ++unit_axes) {
      const auto size = [&](int axis) { return (unit_axes >> axis & 1) != 0 ? 1 : 3 + axis; };
      EXPECT_EQ(multiply(product_of(size(0), size(1), size(2), row_major)), Outcome::Right)
          << row_major << ", " << unit_axes;
    }
  }
}

TEST_F(CudaProducts, TakeEveryFloatDtypeAtEveryAlignment) {
  for (const braze_dtype dtype : {BRAZE_FLOAT16, BRAZE_BFLOAT16, BRAZE_FLOAT32, BRAZE_FLOAT64}) {
    braze_matmul product = product_of(3, 4, 5);
    product.dtype = dtype;
    for (const int64_t offset : {0, 1, 2, 4}) {
      EXPECT_EQ(multiply(product, offset), Outcome::Right) << dtype << " at " << offset;
    }
  }
}

TEST_F(CudaProducts, ShareAnOperandAcrossTheBatch) {
  braze_matmul product = product_of(3, 4, 5);
  product.b.batch_stride = 0;
  EXPECT_EQ(multiply(product), Outcome::Right);
}

TEST_F(CudaProducts, IgnoreTheStrideOfAnAxisOfSizeOne) {
  braze_matmul product = product_of(1, 4, 5);
  product.a.row_stride = product.c.row_stride = 0;
  EXPECT_EQ(multiply(product), Outcome::Right);
}

TEST_F(CudaProducts, UseTf32OnlyWhenAllowed) {
  Tensor a(DType::F32, {kElements});
  for (int64_t i = 0; i < kElements; ++i) a.set_real(i, 4097);  // which needs 13 bits
  braze_matmul product = product_of(3, 4, 5);
  EXPECT_EQ(multiply(product, a), Outcome::Right);
  product.allows_tf32 = 1;
  EXPECT_EQ(multiply(product, a), Outcome::Wrong);
}

TEST_F(CudaProducts, DeclineWhatBlasCannotExpress) {
  const auto with_a = [](braze_matrix a) {
    braze_matmul product = product_of(3, 4, 5);
    product.a = a;
    return product;
  };
  EXPECT_EQ(multiply(with_a({nullptr, 64, 10, 2})), Outcome::Declined);
  EXPECT_EQ(multiply(with_a({nullptr, 64, 0, 1})), Outcome::Declined);
  EXPECT_EQ(multiply(with_a({nullptr, 64, -5, 1})), Outcome::Declined);
  EXPECT_EQ(multiply(with_a({nullptr, -64, 5, 1})), Outcome::Declined);
  EXPECT_EQ(multiply(product_of(3, 4, 0)), Outcome::Declined);
  EXPECT_EQ(multiply(product_of(0, 4, 5)), Outcome::Declined);
  EXPECT_EQ(multiply(product_of(int64_t{1} << 31, 4, 5)), Outcome::Declined);
  EXPECT_EQ(braze_emulator_get_counts().products, 0);
}

}  // namespace
}  // namespace braze::test
