#pragma once

#include <llvm/IR/Module.h>

#include <span>
#include <string>

#include "ir/loops/loops.h"
#include "target/target.h"

namespace braze {

/// Emits `function` as an LLVM function of the type `braze_kernel`. `label` goes into a symbol's
/// name, for profilers to show.
llvm::Function* emit_cpu_kernel(llvm::Module& out, const Function& function,
                                const std::string& label, std::span<const Index> symbols,
                                const Target& target);

}  // namespace braze
