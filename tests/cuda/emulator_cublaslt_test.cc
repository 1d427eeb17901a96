// The cuBLASLt double multiplies column-major matrices, and refuses what the library would.

#include <cublasLt.h>

#include <bit>

#include "cuda/emulator_fixture.h"

namespace braze::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct Sizes {
  uint64_t rows;
  uint64_t columns;
  int64_t column_stride;
  int64_t batch_stride = 0;
};

struct Problem {
  Sizes a, b, c;
  int32_t transposes_a = CUBLAS_OP_N;
  int32_t batch = 1;
  cudaDataType type = CUDA_R_32F;
  cublasComputeType_t compute_type = CUBLAS_COMPUTE_32F;
};

/// Owns the descriptors of a problem.
class Multiplier {
 public:
  explicit Multiplier(const Problem& problem) {
    cublasLtCreate(&handle_);
    cublasLtMatmulPreferenceCreate(&preference_);
    cublasLtMatmulDescCreate(&operation_, problem.compute_type, CUDA_R_32F);
    cublasLtMatmulDescSetAttribute(operation_, CUBLASLT_MATMUL_DESC_TRANSA, &problem.transposes_a,
                                   4);
    for (const Sizes& sizes : {problem.a, problem.b, problem.c}) {
      cublasLtMatrixLayout_t& layout = layouts_.emplace_back();
      cublasLtMatrixLayoutCreate(&layout, problem.type, sizes.rows, sizes.columns,
                                 sizes.column_stride);
      cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &problem.batch,
                                       4);
      cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                       &sizes.batch_stride, 8);
    }
  }

  ~Multiplier() {
    for (cublasLtMatrixLayout_t layout : layouts_) cublasLtMatrixLayoutDestroy(layout);
    cublasLtMatmulDescDestroy(operation_);
    cublasLtMatmulPreferenceDestroy(preference_);
    cublasLtDestroy(handle_);
  }

  template <typename T>
  cublasStatus_t prefer(cublasLtMatmulPreferenceAttributes_t attribute, T value) {
    return cublasLtMatmulPreferenceSetAttribute(preference_, attribute, &value, sizeof value);
  }

  /// Returns "done", "declined", or the message of the call that failed.
  std::string multiply(CUdeviceptr a, CUdeviceptr b, CUdeviceptr c) {
    cublasLtMatmulHeuristicResult_t choice;
    int found = 0;
    if (cublasLtMatmulAlgoGetHeuristic(handle_, operation_, layouts_[0], layouts_[1], layouts_[2],
                                       layouts_[2], preference_, 1, &choice, &found)) {
      return braze_emulator_last_failure();
    }
    if (found == 0) return "declined";
    const float alpha = 1;
    const float beta = 0;
    const auto pointer = std::bit_cast<void*, CUdeviceptr>;
    const cublasStatus_t status = cublasLtMatmul(
        handle_, operation_, &alpha, pointer(a), layouts_[0], pointer(b), layouts_[1], &beta,
        pointer(c), layouts_[2], pointer(c), layouts_[2], &choice.algo, nullptr, 0, nullptr);
    return status == CUBLAS_STATUS_SUCCESS ? "done" : braze_emulator_last_failure();
  }

 private:
  cublasLtHandle_t handle_ = nullptr;
  cublasLtMatmulPreference_t preference_ = nullptr;
  cublasLtMatmulDesc_t operation_ = nullptr;
  std::vector<cublasLtMatrixLayout_t> layouts_;
};

using EmulatedCublasLt = EmulatorTest;

constexpr Problem kScalars = {{1, 1, 1}, {1, 1, 1}, {1, 1, 1}};

TEST_F(EmulatedCublasLt, MultipliesPaddedTransposedAndBatchedMatrices) {
  const CUdeviceptr a = upload<float>({1, 2, -1, 3, 4});
  const CUdeviceptr b = upload<float>({1, 10, 100, 1000});
  const CUdeviceptr c = allocate(16);
  Problem problem = {.a = {2, 2, 3}, .b = {2, 1, 2, 2}, .c = {2, 1, 2, 2}, .batch = 2};
  ASSERT_EQ(Multiplier(problem).multiply(a, b, c), "done");
  EXPECT_THAT(download(c, 4), ElementsAre(31, 42, 3100, 4200));
  problem.transposes_a = CUBLAS_OP_T;
  ASSERT_EQ(Multiplier(problem).multiply(a, b, c), "done");
  EXPECT_THAT(download(c, 4), ElementsAre(21, 43, 2100, 4300));
  EXPECT_EQ(braze_emulator_get_counts().products, 2);
}

TEST_F(EmulatedCublasLt, LosesBitsOnlyToTf32) {
  const CUdeviceptr a = upload<float>({4097});
  const CUdeviceptr b = upload<float>({1});
  const CUdeviceptr c = allocate(4);
  Problem problem = kScalars;
  ASSERT_EQ(Multiplier(problem).multiply(a, b, c), "done");
  EXPECT_THAT(download(c, 1), ElementsAre(4097));
  problem.compute_type = CUBLAS_COMPUTE_32F_FAST_TF32;
  ASSERT_EQ(Multiplier(problem).multiply(a, b, c), "done");
  EXPECT_THAT(download(c, 1), ElementsAre(4096));
}

TEST_F(EmulatedCublasLt, RefusesDescriptorsThatDisagree) {
  const CUdeviceptr x = allocate(16);
  const auto refusal = [&](const Problem& problem) {
    return Multiplier(problem).multiply(x, x, x);
  };
  EXPECT_THAT(refusal({{2, 1, 1}, {1, 1, 1}, {2, 1, 2}}), HasSubstr("leading dimension"));
  EXPECT_THAT(refusal({{1, 2, 1}, {1, 1, 1}, {1, 1, 1}}), HasSubstr("sizes do not match"));
  EXPECT_THAT(refusal({{1, 0, 1}, {0, 1, 1}, {1, 1, 1}}), HasSubstr("empty"));
  EXPECT_THAT(refusal({{1, 5, 1}, {5, 1, 5}, {1, 1, 1}}), HasSubstr("do not fit"));
  Problem problem = kScalars;
  problem.batch = 2;
  EXPECT_THAT(refusal(problem), HasSubstr("overlap"));
  problem.type = CUDA_R_64F;
  EXPECT_THAT(refusal(problem), HasSubstr("types"));
}

TEST_F(EmulatedCublasLt, DemandsAllThatThePreferencesAllow) {
  const CUdeviceptr x = allocate(8);
  Multiplier multiplier(kScalars);
  EXPECT_THAT(multiplier.multiply(x + 4, x, x), HasSubstr("not aligned to 256"));
  EXPECT_EQ(multiplier.prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint64_t{4}),
            CUBLAS_STATUS_INVALID_VALUE);
  multiplier.prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t{4});
  EXPECT_EQ(multiplier.multiply(x + 4, x, x), "done");
  multiplier.prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{1024});
  EXPECT_THAT(multiplier.multiply(x, x, x), HasSubstr("workspace"));
}

TEST_F(EmulatedCublasLt, DeclinesOnRequest) {
  const CUdeviceptr x = allocate(4);
  braze_emulator_decline_products(1);
  EXPECT_EQ(Multiplier(kScalars).multiply(x, x, x), "declined");
}

}  // namespace
}  // namespace braze::test
