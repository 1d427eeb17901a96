#pragma once

#include <llvm/IR/Module.h>

#include "ir/loops/module.h"
#include "target/target.h"

namespace braze {

/// Emits `function`, a variant of `routine`, as an LLVM function of the type `braze_kernel`.
llvm::Function* emit_cpu_kernel(llvm::Module& out, const Routine& routine, const Function& function,
                                const Target& target);

}  // namespace braze
