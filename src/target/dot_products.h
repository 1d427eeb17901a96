#pragma once

// Which of `dot_instructions()` a CPU has.

#include <string_view>
#include <vector>

#include "ir/loops/dot_instructions.h"
#include "target/target.h"

namespace braze {

/// The feature that gives `target` the instruction, or nothing if it has none.
std::string_view feature_for(const DotInstruction& instruction, const Target& target);

/// The fastest come first.
std::vector<const DotInstruction*> dot_instructions_of(const Target& target);

/// The target's fastest instruction that `computes` the product `term`, or null.
const DotInstruction* find_dot_instruction(const Expr& term, const Target& target);

}  // namespace braze
