#include "target/tensor_cores.h"

namespace braze {

const MatrixInstruction* find_matrix_instruction(DType left, DType right, DType sum,
                                                 const Target& target) {
  if (target.cuda_architecture < MatrixInstruction::kOldestArchitecture) return nullptr;
  for (const MatrixInstruction& row : matrix_instructions()) {
    if (row.left == left && row.right == right && row.sum == sum)
      return row.is_tf32() && !target.allows_tf32 ? nullptr : &row;
  }
  return nullptr;
}

const MatrixInstruction* find_matrix_instruction(const Expr& term, const Target& target,
                                                 bool swapped) {
  if (!term.is(Op::Mul)) return nullptr;
  return find_matrix_instruction(narrow_operand(term[swapped ? 1 : 0])->dtype,
                                 narrow_operand(term[swapped ? 0 : 1])->dtype, term->dtype, target);
}

Expr narrow_operand(const Expr& operand) {
  const bool widens = operand.is(Op::Cast) && size_of(operand[0]->dtype) < size_of(operand->dtype);
  return widens ? operand[0] : operand;
}

}  // namespace braze
