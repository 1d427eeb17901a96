#pragma once

// Which products a GPU's tensor cores can take.

#include "ir/kernel/kernel.h"
#include "ir/loops/matrix_instructions.h"
#include "target/target.h"

namespace braze {

/// The instruction for operands and sums of these types, or null if `target` may use none.
const MatrixInstruction* find_matrix_instruction(DType left, DType right, DType sum,
                                                 const Target& target);

/// The same for a contraction's term, with its operands in their order or `swapped`.
const MatrixInstruction* find_matrix_instruction(const Expr& term, const Target& target,
                                                 bool swapped = false);

/// An operand of a contraction, before it was widened to the type of the sums.
Expr narrow_operand(const Expr& operand);

}  // namespace braze
