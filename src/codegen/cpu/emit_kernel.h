#pragma once

#include <llvm/IR/Module.h>

#include <span>
#include <string>

#include "ir/loops/loops.h"
#include "target/target.h"

namespace braze {

/// `function` as an LLVM function of the type `braze_kernel`. Profilers show `label` in its name.
llvm::Function* emit_cpu_kernel(llvm::Module& out, const Function& function,
                                const std::string& label, std::span<const Index> symbols,
                                const Target& target);

}  // namespace braze
