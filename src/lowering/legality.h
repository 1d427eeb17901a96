#pragma once

// The checks that a schedule has to pass before its loops are built.

#include "lowering/schedule.h"
#include "target/target.h"

namespace braze {

/// Throws Error, naming the loop and the dependence that it breaks, unless the scheduled `nest`
/// computes what its kernel does, at every size. Reductions may be reordered, but not across tasks.
void prove_legal(const Nest& nest);

/// Throws Error unless `target` has what the schedule asks for, and its code is of a sane size.
void check_machine(const Nest& nest, const Target& target);

/// Throws Error unless the function's shared locals fit in a block of `target`.
void check_shared_memory(const Function& function, const Target& target);

}  // namespace braze
