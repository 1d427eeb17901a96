#pragma once

// The instructions with which a warp multiplies small matrices on its tensor cores. Each adds the
// product of 16 x depth and depth x 8 elements to 16 x 8 sums.
//
// A matrix lies in the warp's registers as a *fragment*. The warp is 8 groups of 4 neighbouring
// threads. A group holds one row of every 8, and its members take turns along that row:
//
//   member    0    1    2    3    0    1    2    3
//   group 0 | a b  a b  a b  a b  e f  e f  e f  e f |     the left operand, in halves
//   ...                                                    (a is each thread's first element)
//   group 0 | c d  c d  c d  c d  g h  g h  g h  g h |     row 8

#include <span>
#include <string_view>
#include <vector>

#include "ir/dtype.h"
#include "ir/index/index.h"

namespace braze {

struct MatrixInstruction {
  static constexpr int kRows = 16;
  static constexpr int kColumns = 8;
  static constexpr int kGroups = 8;
  static constexpr int kMembers = 4;
  /// The neighbouring sums that one thread holds.
  static constexpr int kSumRun = 2;
  /// The oldest architecture that has these instructions, and asynchronous copies.
  static constexpr int kOldestArchitecture = 80;

  /// What follows `mma.sync.aligned.` in PTX.
  std::string_view name;
  DType left;
  DType right;
  DType sum;

  /// The neighbouring elements of an operand that one thread holds, which fill a register.
  [[nodiscard]] int run() const { return 4 / size_of(left); }
  [[nodiscard]] int depth() const { return 2 * kMembers * run(); }
  /// Whether float32 operands are rounded to 11 significant bits.
  [[nodiscard]] bool is_tf32() const { return left == DType::F32; }
};

std::span<const MatrixInstruction> matrix_instructions();

enum class MatrixRole : uint8_t { Left, Right, Sum };

/// A position in a matrix. In either operand, `along` is the position in the depth. In the sums it
/// is the column.
struct MatrixCell {
  Index across;
  Index along;
};

/// The cells of a fragment that one thread holds, in the order of its registers.
std::vector<MatrixCell> cells_of(const MatrixInstruction& instruction, MatrixRole role,
                                 const Index& group, const Index& member);

}  // namespace braze
