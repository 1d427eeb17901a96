#pragma once

#include "target/target.h"

namespace llvm {
class Module;
}

namespace braze {

/// Rewrites the masked accesses for which LLVM 22's x86 back end would touch memory under lanes
/// that are off. It depends on which masks are constant, so it has to come after the optimiser.
void avoid_mask_miscompiles(llvm::Module& module, const Target& target);

}  // namespace braze
