// The compiler and the emulator each have their own reading of which thread holds which element.
// Both are checked here against the layouts in NVIDIA's CUTLASS.

#include <fmt/format.h>

#include <bit>
#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm80.hpp>
#include <map>
#include <numeric>
#include <random>

#include "cuda/emulator_fixture.h"
#include "ir/loops/matrix_instructions.h"

namespace braze::test {
namespace {

constexpr int kThreads = 32;
constexpr int kRows = MatrixInstruction::kRows;
constexpr int kColumns = MatrixInstruction::kColumns;

/// For each thread in turn, where each of its values lies in a column-major matrix.
using Places = std::vector<int>;

template <typename Layout>
Places places_of(Layout layout) {
  Places places;
  for (int thread = 0; thread < kThreads; ++thread) {
    for (int value = 0; value < cute::size<1>(layout); ++value)
      places.push_back(layout(thread, value));
  }
  return places;
}

template <typename Operation>
std::map<MatrixRole, Places> layouts_of() {
  using Traits = cute::MMA_Traits<Operation>;
  return {{MatrixRole::Left, places_of(typename Traits::ALayout())},
          {MatrixRole::Right, places_of(typename Traits::BLayout())},
          {MatrixRole::Sum, places_of(typename Traits::CLayout())}};
}

const Places& cutlass_places(const MatrixInstruction& instruction, MatrixRole role) {
  using namespace cute;
  static const std::map<std::string_view, std::map<MatrixRole, Places>> layouts = {
      {"m16n8k16.row.col.f32.f16.f16.f32", layouts_of<SM80_16x8x16_F32F16F16F32_TN>()},
      {"m16n8k16.row.col.f32.bf16.bf16.f32", layouts_of<SM80_16x8x16_F32BF16BF16F32_TN>()},
      {"m16n8k8.row.col.f32.tf32.tf32.f32", layouts_of<SM80_16x8x8_F32TF32TF32F32_TN>()},
      {"m16n8k32.row.col.s32.s8.s8.s32", layouts_of<SM80_16x8x32_S32S8S8S32_TN>()},
      {"m16n8k32.row.col.s32.s8.u8.s32", layouts_of<SM80_16x8x32_S32S8U8S32_TN>()},
      {"m16n8k32.row.col.s32.u8.s8.s32", layouts_of<SM80_16x8x32_S32U8S8S32_TN>()},
      {"m16n8k32.row.col.s32.u8.u8.s32", layouts_of<SM80_16x8x32_S32U8U8S32_TN>()}};
  return layouts.at(instruction.name).at(role);
}

TEST(FragmentLayouts, OfTheCompilerAreThoseOfCutlass) {
  constexpr int kMembers = MatrixInstruction::kMembers;
  for (const MatrixInstruction& instruction : matrix_instructions()) {
    for (const MatrixRole role : {MatrixRole::Left, MatrixRole::Right, MatrixRole::Sum}) {
      Places places;
      for (int thread = 0; thread < kThreads; ++thread) {
        for (const auto& cell : cells_of(instruction, role, thread / kMembers, thread % kMembers)) {
          const Index place =
              cell.across + cell.along * (role == MatrixRole::Right ? kColumns : kRows);
          places.push_back(static_cast<int>(place.constant().value()));
        }
      }
      EXPECT_EQ(places, cutlass_places(instruction, role)) << instruction.name;
    }
  }
}

using EmulatedTensorCores = EmulatorTest;

/// The bytes of every thread's registers, for a column-major `matrix`.
std::vector<std::byte> fragments(const Tensor& matrix, const Places& places) {
  const int size = size_of(matrix.dtype());
  std::vector<std::byte> bytes;
  for (const int place : places) {
    const auto element = matrix.bytes().subspan(static_cast<size_t>(place) * size, size);
    bytes.insert(bytes.end(), element.begin(), element.end());
  }
  return bytes;
}

TEST_F(EmulatedTensorCores, MultiplyAsCutlassLaysOut) {
  std::mt19937 random;
  for (const MatrixInstruction& instruction : matrix_instructions()) {
    const auto small_integers = [&](DType dtype, int64_t count) {
      Tensor matrix(dtype, {count});
      for (int64_t i = 0; i < count; ++i)
        matrix.set_real(i, static_cast<int>(random() % 200) - (dtype == DType::U8 ? 0 : 100));
      return matrix;
    };
    const Tensor a = small_integers(instruction.left, int64_t{kRows} * instruction.depth());
    const Tensor b = small_integers(instruction.right, int64_t{kColumns} * instruction.depth());
    Tensor c = small_integers(instruction.sum, int64_t{kRows} * kColumns);
    const auto in_registers = [&](const Tensor& matrix, MatrixRole role) {
      return fragments(matrix, cutlass_places(instruction, role));
    };
    const CUdeviceptr sums = upload(in_registers(c, MatrixRole::Sum));
    CUfunction multiply = kernel(fmt::format("const unsigned* a, const unsigned* b, {}* c",
                                             is_float(instruction.sum) ? "float" : "int"),
                                 fmt::format(R"(a += 4 * t; b += 2 * t; c += 4 * t;
#ifndef __CUDA_ARCH__
    multiply_fragments("{}", c[0], c[1], c[2], c[3], a[0], a[1], a[2], a[3], b[0], b[1]);
#endif
)",
                                             instruction.name));
    ASSERT_THAT(run(multiply, {1, kThreads}, upload(in_registers(a, MatrixRole::Left)),
                    upload(in_registers(b, MatrixRole::Right)), sums),
                Succeeds());
    for (int i = 0; i < c.size(); ++i) {
      for (int k = 0; k < instruction.depth(); ++k)
        c.set_real(i, c.real(i) + a.real(i % kRows + k * kRows) * b.real(i / kRows + k * kColumns));
    }
    EXPECT_EQ(download<std::byte>(sums, c.bytes().size()), in_registers(c, MatrixRole::Sum))
        << instruction.name;
  }
}

TEST_F(EmulatedTensorCores, LoadLinesAsCutlassLaysOut) {
  // In these layouts, thread t names bits 128 t onwards, and a place is a bit.
  const std::map<bool, Places> layouts = {
      {false, places_of(cute::Copy_Traits<cute::SM75_U32x4_LDSM_N>::DstLayout())},
      {true, places_of(cute::Copy_Traits<cute::SM75_U16x8_LDSM_T>::DstLayout())}};
  for (const auto& [transposes, places] : layouts) {
    CUfunction load = kernel("unsigned* out", fmt::format(R"(
    __shared__ __align__(16) unsigned short lines[256];
    for (int i = 8 * t; i < 8 * t + 8; ++i) lines[i] = i;
    __syncthreads();
#ifndef __CUDA_ARCH__
    const auto registers = load_lines<{}>(lines + 8 * t);
    for (int i = 0; i < 4; ++i) out[4 * t + i] = registers.part[i];
#endif
)",
                                                          transposes));
    std::vector<uint16_t> expected;
    for (size_t bit = 0; bit < places.size(); bit += 16) expected.push_back(places[bit] / 16);
    const CUdeviceptr out = allocate(2 * expected.size());
    ASSERT_THAT(run(load, {1, kThreads}, out), Succeeds());
    EXPECT_EQ(download<uint16_t>(out, expected.size()), expected) << transposes;
  }
}

}  // namespace
}  // namespace braze::test
