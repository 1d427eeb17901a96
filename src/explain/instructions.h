#pragma once

// How many instructions a launch executes, counted on its finished loops. Unlike a time, the count
// is the same on every machine, and needs no processor that can run the target.

#include <vector>

#include "driver/compilation.h"
#include "explain/explanation.h"
#include "tuning/sizes.h"

namespace braze::explain {

/// For each launch, its instructions in one run at `sizes`. They are an estimate: arithmetic on
/// addresses, spills and the loops' own control are left out. `compilation` must have kept its
/// schedules, and `target` must be a CPU.
std::vector<Instructions> count_instructions(const Compilation& compilation, const Target& target,
                                             const tuning::SymbolValues& sizes);

}  // namespace braze::explain
