#pragma once

// The passes from a scheduled nest to a module. `driver/pipeline.cc` gives their order.

#include "ir/loops/module.h"
#include "lowering/variants.h"
#include "target/target.h"

namespace braze {

/// The loops of a legal nest. Each local shrinks to what one iteration of its shared loops needs.
Function build_loops(const Nest& nest);

/// Cuts loops where a guard changes, as at the seam of a concat, so that the pieces need no guard.
/// A select whose condition is fixed throughout a vector loop becomes a branch around two copies of
/// the loop.
Function split_at_guards(Function function);

/// Expands each vectorised or unrolled loop into plain loops: whole vectors with no mask, and then
/// at most one masked vector. If `target` is slow to store under a mask, that last vector instead
/// overlaps the one before it wherever it can.
Function vectorize(Function function, const Target& target);

/// Turns each load whose lanes are a few elements apart into contiguous loads and shuffles.
Function pick_strided_lanes(Function function);

/// Replaces the ops that `target` has no instruction for.
Function inline_math(Function function, const Target& target);

/// Where only one side of a select reads a tile's sums, skips the sums unless a lane takes that
/// side.
Function skip_unread_folds(Function function);

/// Moves locals that are large, or of a size known only at run time, to scratch memory.
Function place_locals(Function function);

/// Where a GPU's tile may lie wholly inside its guards and masks, branches to a copy of its loops
/// that has none.
Function branch_on_whole_tiles(Function function);

/// Gives a GPU's function 32-bit indices. If some sizes would overflow them, then with `may_assume`
/// the precondition excludes those sizes, and without it the function is unchanged.
Function narrow_indices(Function function, bool may_assume);

/// Lays out the weights, and shares the arena between temporaries that are never live together.
Module plan_memory(const Graph& graph, const Program& program, std::vector<Routine> routines);

}  // namespace braze
