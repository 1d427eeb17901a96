#pragma once

#include "lowering/schedule.h"

namespace braze {

/// Throws Error, naming the loop and the dependence that it breaks, unless the scheduled `nest`
/// computes what its kernel does, at every size. Reductions may be reordered, but not across tasks.
void prove_legal(const Nest& nest);

}  // namespace braze
