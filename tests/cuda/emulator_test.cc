// Correct kernels run on the emulator, and each kind of bug in a kernel is caught.

#include <cmath>
#include <numeric>

#include "cuda/emulator_fixture.h"

namespace braze::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::IsNan;

using EmulatedKernel = EmulatorTest;

std::vector<float> ramp(size_t count) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), 0.0F);
  return values;
}

TEST_F(EmulatedKernel, SumsRowsWithShufflesAndSharedMemoryInATemplate) {
  CUfunction sum_rows = load(R"(
template <int Warps, typename T, typename Combine>
__device__ __forceinline__ T reduce(T value, Combine combine) {
  __shared__ __align__(16) T partials[Warps];
#pragma unroll
  for (int d = 16; d > 0; d /= 2) value = combine(value, __shfl_xor_sync(0xffffffff, value, d));
  if (threadIdx.x % 32 == 0) partials[threadIdx.x / 32] = value;
  __syncthreads();
  value = partials[0];
  for (int warp = 1; warp < Warps; ++warp) value = combine(value, partials[warp]);
  return value;
}
extern "C" __global__ void __launch_bounds__(1024) sum_rows(const float* __restrict__ x,
                                                            float* __restrict__ y) {
  const double own = x[blockIdx.x * 1024 + threadIdx.x];
  const double sum = reduce<32>(own, [](double a, double b) { return a + b; });
  if (threadIdx.x == 7) y[blockIdx.x] = sum;
})",
                             "sum_rows");
  const CUdeviceptr y = allocate(8);
  ASSERT_THAT(run(sum_rows, {2, 1024}, upload(ramp(2048)), y), Succeeds());
  EXPECT_THAT(download(y, 2), ElementsAre(1023 * 512, 1023 * 512 + 1024 * 1024));
}

TEST_F(EmulatedKernel, MultipliesMatricesInSharedTiles) {
  CUfunction multiply = kernel("const float* a, const float* b, float* c, int n", R"(
    __shared__ float left[16][17], right[16][17];
    const int y = t / 16, x = t % 16;
    const int row = blockIdx.x / (n / 16) * 16 + y, column = blockIdx.x % (n / 16) * 16 + x;
    float sum = 0;
    for (int k = 0; k < n; k += 16) {
      left[y][x] = a[row * n + k + x];
      right[y][x] = b[(k + y) * n + column];
      __syncthreads();
      for (int i = 0; i < 16; ++i) sum = fmaf(left[y][i], right[i][x], sum);
      __syncthreads();
    }
    c[row * n + column] = sum;)");
  constexpr int kSize = 48;
  const std::vector<float> a = ramp(kSize * kSize);
  std::vector<float> identity(a.size());
  for (int i = 0; i < kSize; ++i) identity[i * kSize + i] = 1;
  const CUdeviceptr c = allocate(a.size() * 4);
  ASSERT_THAT(run(multiply, {kSize * kSize / 256, 256}, upload(a), upload(identity), c, kSize),
              Succeeds());
  EXPECT_EQ(download(c, a.size()), a);
}

TEST_F(EmulatedKernel, TakesArgumentsOfEverySizeAndHasTheBuiltIns) {
  CUfunction subject = load(R"(
struct Pair { unsigned a, b; };
#ifdef __CUDA_ARCH__
__device__ float from_float16(unsigned short) { return 0; }
__device__ unsigned short to_float16(float) { return 0; }
#endif
extern "C" __global__ void subject(int i, long long l, Pair pair, double* y) {
  const float table[] = {1, 2, 3, 4, 5, 6, 7, 8};
  y[0] = min(i, 9) + max(l, 0LL) + double(table[i]);
  y[1] = __umulhi(pair.a, pair.b);
  y[2] = from_float16(to_float16(2049.0f));
  y[3] = __uint_as_float(__float_as_uint(sqrtf(i + 1.0f)));
  auto* word = reinterpret_cast<unsigned long long*>(y + 4);
  atomicCAS(word, ~0ULL, __double_as_longlong(fmod(7.0, 4.0)));
  y[5] = __longlong_as_double(atomicCAS(word, ~0ULL, 0));
})",
                            "subject");
  const CUdeviceptr y = allocate(48);
  const std::array<unsigned, 2> pair = {1U << 31, 10};
  ASSERT_THAT(run(subject, {}, 3, int64_t{1} << 40, pair, y), Succeeds());
  EXPECT_THAT(download<double>(y, 6), ElementsAre(0x1p40 + 7, 5, 2048, 2, 3, 3));
}

TEST_F(EmulatedKernel, DoesNotWaitForThreadsThatHaveExited) {
  CUfunction subject = kernel("float* y", R"(
    if (t >= 3) return;
    __syncthreads();
    y[t] = __shfl_xor_sync(0xffffffff, float(t), 1);)");
  const CUdeviceptr y = allocate(12);
  ASSERT_THAT(run(subject, {1, 64}, y), Succeeds());
  EXPECT_THAT(download(y, 3), ElementsAre(1, 0, IsNan()));
}

TEST_F(EmulatedKernel, FindsPoisonInMemoryThatNothingWrote) {
  CUfunction subject = kernel("const float* x, float* y, int one", R"(
    __shared__ float shared[2];
    float local[2];
    if (blockIdx.x == 0) shared[one] = 1;
    local[1 - one] = 1;
    y[0] = x[0], y[1] = shared[one], y[2] = local[one];)");
  const CUdeviceptr y = upload(ramp(3));
  ASSERT_THAT(run(subject, {2, 1}, allocate(4), y, 1), Succeeds());
  EXPECT_THAT(download(y, 3), Each(IsNan()));
}

TEST_F(EmulatedKernel, MayShareAWordOfSharedMemoryByBytes) {
  CUfunction subject = kernel("float* y", R"(
    __shared__ char bytes[4];
    bytes[t] = t;
    __syncthreads();
    y[t] = bytes[3 - t];)");
  const CUdeviceptr y = allocate(16);
  ASSERT_THAT(run(subject, {1, 4}, y), Succeeds());
  EXPECT_THAT(download(y, 4), ElementsAre(3, 2, 1, 0));
}

TEST_F(EmulatedKernel, FaultsOnceAndForAll) {
  const CUdeviceptr y = allocate(4);
  CUfunction subject = kernel("float* y", "y[blockIdx.x * t] = 0;");
  const auto is_the_fault = FailsWith(CUDA_ERROR_ILLEGAL_ADDRESS,
                                      "in kernel 'subject': block 1: thread 1 on line 1 writes");
  EXPECT_THAT(run(subject, {3, 2}, y), is_the_fault);
  EXPECT_THAT(launch(subject, {}, y), is_the_fault);
  EXPECT_THAT(cuStreamSynchronize(nullptr), is_the_fault);
  braze_emulator_reset();
  EXPECT_THAT(run(subject, {}, y), Succeeds());
}

TEST_F(EmulatedKernel, FaultsOnMemoryThatIsNotTheCards) {
  CUfunction subject = kernel("float* y, int n", "if (t < n) y[t] = 0;");
  float on_host = 1;
  EXPECT_THAT(run(subject, {}, CUdeviceptr{0}, 0), Succeeds());
  EXPECT_THAT(run(subject, {}, &on_host, 1),
              FailsWith(CUDA_ERROR_ILLEGAL_ADDRESS, "not device memory"));
  EXPECT_EQ(on_host, 1);
}

/// A kernel of 64 threads, given `float* x` with 64 elements and an `int one`.
struct PlantedBug {
  const char* name;
  const char* body;
  CUresult code;
  const char* message;
};

void PrintTo(const PlantedBug& bug, std::ostream* out) { *out << bug.name; }

constexpr PlantedBug kPlantedBugs[] = {
    // The threads run in order, so this reads the right values even with no barrier.
    {"NoBarrierAfterWrite", "__shared__ float s[64]; s[t] = x[t]; x[t] = s[t / 2];",
     CUDA_ERROR_LAUNCH_FAILED, "thread 1 on line 1 is in a race: it reads .* thread 0 wrote"},
    {"NoBarrierAfterRead",
     "__shared__ float s[64]; s[t] = x[t]; __syncthreads(); x[t] = s[min(t + 1, 63)]; s[t] = 0;",
     CUDA_ERROR_LAUNCH_FAILED, "thread 1 on line 1 is in a race: it writes .* thread 0 read"},
    {"WriteAfterManyReads",
     "__shared__ float s; x[t] = s; __shfl_xor_sync(0xffffffff, t, 1); if (t == 0) s = 0;",
     CUDA_ERROR_LAUNCH_FAILED, "race: it writes .* other threads read"},
    {"TwoWriters", "__shared__ float s[32]; s[t / 2] = t; __syncthreads(); x[t] = s[t / 2];",
     CUDA_ERROR_LAUNCH_FAILED, "race: it writes .* thread 0 wrote"},
    {"RaceOnAVector",
     "__shared__ __align__(16) float s[256]; reinterpret_cast<Float4*>(s)[t] = Float4{}; "
     "x[t] = s[t];",
     CUDA_ERROR_LAUNCH_FAILED, "race"},
    {"WritePastTheEnd", "x[t + 1] = 0;", CUDA_ERROR_ILLEGAL_ADDRESS,
     "thread 63 .* writes 4 bytes at offset 256, past the end of the allocation of 256 bytes"},
    {"ReadPastTheEnd", "x[t] = reinterpret_cast<char*>(x)[256];", CUDA_ERROR_ILLEGAL_ADDRESS,
     "reads 1 bytes at offset 256, past the end"},
    {"ReadBeforeTheStart", "x[t] = x[t - 1];", CUDA_ERROR_ILLEGAL_ADDRESS,
     "reads 4 bytes at offset -4, before the start"},
    {"VectorPastTheEnd", "Float4* v = reinterpret_cast<Float4*>(x); v[0] = v[t];",
     CUDA_ERROR_ILLEGAL_ADDRESS, "thread 16 .* reads 16 bytes at offset 256"},
    {"PastASharedArray", "__shared__ float s[64], next[64]; s[t + one] = 0; x[t] = next[t];",
     CUDA_ERROR_ILLEGAL_ADDRESS, "thread 63 on line 1 goes outside a shared or local array"},
    {"VectorPastASharedArray",
     "__shared__ __align__(16) float s[254], next[64]; "
     "*reinterpret_cast<Float4*>(s + 4 * t) = Float4{}; x[t] = next[t];",
     CUDA_ERROR_ILLEGAL_ADDRESS, "thread 63 .* goes outside a shared or local array"},
    {"PastALocalArray", "float a[4] = {}; a[3 + one] = 1; x[t] = a[t % 4];",
     CUDA_ERROR_ILLEGAL_ADDRESS, "outside a shared or local array"},
    {"PastALocalArrayThroughAPointer",
     "float a[4] = {}; [](float* p, int i) { p[i] = 1; }(a, 3 + one); x[t] = a[t % 4];",
     CUDA_ERROR_ILLEGAL_ADDRESS, "outside a shared or local array"},
    {"VectorPastALocalArray",
     "__align__(16) float a[6]; *reinterpret_cast<Float4*>(a + 4) = Float4{}; x[t] = a[4];",
     CUDA_ERROR_ILLEGAL_ADDRESS, "outside a shared or local array"},
    {"VectorPastACapturedArray",
     "__align__(16) float a[6]; "
     "[&] { *reinterpret_cast<Float4*>(a + 4 * one) = Float4{}; }(); x[t] = a[4];",
     CUDA_ERROR_ILLEGAL_ADDRESS, "outside a shared or local array"},
    {"PastTheRowOfAnArray", "float a[2][4] = {}; a[0][3 + one] = 1; x[t] = a[1][0];",
     CUDA_ERROR_ILLEGAL_ADDRESS, "outside a shared or local array"},
    {"MisalignedVectorLoad",
     "const Float4 v = *reinterpret_cast<const Float4*>(x + one); x[t] = v.lanes[0];",
     CUDA_ERROR_MISALIGNED_ADDRESS, "on line 1 makes a misaligned access"},
    {"MisalignedVectorStore", "*reinterpret_cast<Float4*>(x + 2 * one) = Float4{};",
     CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned"},
    {"MisalignedSharedVector",
     "__shared__ __align__(16) float s[64][5]; *reinterpret_cast<Float4*>(s[t]) = Float4{};",
     CUDA_ERROR_MISALIGNED_ADDRESS, "thread 1 .* makes a misaligned"},
    {"DivergentBarriers", "if (t < 32) __syncthreads();\n x[t] = 0; __syncthreads();",
     CUDA_ERROR_LAUNCH_FAILED,
     "diverged: thread 0 waits at the barrier on line 1, but thread 32 .* line 2"},
    {"DivergentShuffles",
     "if (t < 16) x[t] = __shfl_xor_sync(0xffffffff, x[t], 1);\n"
     "x[t] = __shfl_xor_sync(0xffffffff, x[t], 2);",
     CUDA_ERROR_LAUNCH_FAILED, "diverged: thread 0 waits at the shuffle on line 1, but thread 16"},
    {"DivergentCallsOfOneShuffle",
     "const auto swap = [](float v) { return __shfl_xor_sync(0xffffffff, v, 1); };\n"
     "if (t < 16) x[t] = swap(x[t]);\n x[t] = swap(x[t]);",
     CUDA_ERROR_LAUNCH_FAILED, "diverged: .* shuffle on line 2, .* shuffle on line 3"},
    {"ShuffleAgainstBarrier",
     "if (t < 16) x[t] = __shfl_xor_sync(0xffffffff, x[t], 1); __syncthreads();",
     CUDA_ERROR_LAUNCH_FAILED, "diverged: .* shuffle .* barrier"},
    {"DivisionByZero", "x[t] = t / (one - 1);", CUDA_ERROR_LAUNCH_FAILED, "by zero"},
    {"DivisionOverflows", "x[t] = (t - 2147483647 - 1) % -one;", CUDA_ERROR_LAUNCH_FAILED, "by -1"},
};

class EmulatorCatches : public EmulatorTest, public testing::WithParamInterface<PlantedBug> {};

TEST_P(EmulatorCatches, PlantedBug) {
  const PlantedBug& bug = GetParam();
  EXPECT_THAT(run(kernel("float* x, int one", bug.body), {1, 64}, upload(ramp(64)), 1),
              FailsWith(bug.code, bug.message));
}

INSTANTIATE_TEST_SUITE_P(Each, EmulatorCatches, testing::ValuesIn(kPlantedBugs),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace braze::test
