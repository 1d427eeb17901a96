#include "ir/loops/matrix_instructions.h"

#include <array>

namespace braze {

std::span<const MatrixInstruction> matrix_instructions() {
  using enum DType;
  static constexpr std::array kTable = std::to_array<MatrixInstruction>({
      {"m16n8k16.row.col.f32.f16.f16.f32", F16, F16, F32},
      {"m16n8k16.row.col.f32.bf16.bf16.f32", BF16, BF16, F32},
      {"m16n8k8.row.col.f32.tf32.tf32.f32", F32, F32, F32},
      {"m16n8k32.row.col.s32.s8.s8.s32", I8, I8, I32},
      {"m16n8k32.row.col.s32.s8.u8.s32", I8, U8, I32},
      {"m16n8k32.row.col.s32.u8.s8.s32", U8, I8, I32},
      {"m16n8k32.row.col.s32.u8.u8.s32", U8, U8, I32},
  });
  return kTable;
}

std::vector<MatrixCell> cells_of(const MatrixInstruction& instruction, MatrixRole role,
                                 const Index& group, const Index& member) {
  const bool is_sum = role == MatrixRole::Sum;
  const int run = is_sum ? MatrixInstruction::kSumRun : instruction.run();
  const int length = is_sum ? MatrixInstruction::kColumns : instruction.depth();
  const int breadth =
      role == MatrixRole::Right ? MatrixInstruction::kColumns : MatrixInstruction::kRows;
  std::vector<MatrixCell> cells;
  for (int along = 0; along < length; along += MatrixInstruction::kMembers * run) {
    for (int across = 0; across < breadth; across += MatrixInstruction::kGroups) {
      for (int i = 0; i < run; ++i) cells.push_back({group + across, member * run + along + i});
    }
  }
  return cells;
}

}  // namespace braze
