#pragma once

#include "ir/target.h"

namespace llvm {
class Module;
}

namespace braze {

/// With AVX2, LLVM 22 may load a whole register after its back end finds that every lane is off.
/// This hides the masks that are not yet constant, so it has to come after the optimiser.
void protect_masked_loads(llvm::Module& module, const Target& target);

}  // namespace braze
