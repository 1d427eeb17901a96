#pragma once

#include "ir/loops/module.h"
#include "lowering/variants.h"
#include "target/target.h"

namespace braze {

/// The loops of a legal nest. Each local shrinks to what one iteration of its shared loops needs.
Function build_loops(const Nest& nest);

/// Cuts loops where a guard changes, as at the seam of a concat, so that the pieces need none.
/// A vector loop that chooses the same side throughout gets a copy for each side.
Function split_at_guards(Function function);

/// Writes out every stepping: whole vectors with no mask, and last at most one masked vector.
Function vectorize(Function function);

/// Replaces the ops that `target` has no instruction for.
Function inline_math(Function function, const Target& target);

/// Moves locals that are large, or of a size known only at run time, to scratch memory.
Function place_locals(Function function);

/// Gives a GPU's function 32-bit indices. If sizes could outgrow them, it does so only if it
/// `may_assume` that they do not.
Function narrow_indices(Function function, bool may_assume);

/// Lays out the weights, and shares the arena between temporaries that are never live together.
Module plan_memory(const Graph& graph, const Program& program, std::vector<Routine> routines);

}  // namespace braze
