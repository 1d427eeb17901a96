#pragma once

// What the steps `Tensorize` and `LoadFragments` require, and the statements that they make.

#include "lowering/schedule.h"

namespace braze {

/// Either step replaces this many of a stage's innermost loops.
constexpr int kFragmentLoops = 5;

/// The threads that tell a warp's groups apart, and those that tell a group's members apart.
constexpr ThreadBinding kGroupThreads = {MatrixInstruction::kGroups, MatrixInstruction::kMembers};
constexpr ThreadBinding kMemberThreads = {MatrixInstruction::kMembers, 1};

inline bool works_on_fragments(const ScheduledStage& scheduled) {
  return scheduled.instruction != nullptr || scheduled.loads_fragments;
}

/// Throws Error unless the loops and the value of `scheduled` fit its step.
void check_fragments(const Nest& nest, const ScheduledStage& scheduled);

/// For a tensorised stage: a stage whose value is its load of the local of `producer`, and whose
/// loops say which thread passes each cell to the instruction.
ScheduledStage operand_reader(const ScheduledStage& scheduled, const ScheduledStage& producer);

/// The statement for the innermost loops of `scheduled`. Its result goes to `target`, and `value`
/// is the stage's value, with offsets for subscripts.
Stmt fragment_statement(const ScheduledStage& scheduled, BufferId target, const Index& offset,
                        const Expr& value);

}  // namespace braze
