#pragma once

// Drives LLVM: a short list of passes, and then its x86 or AArch64 code generator.

#include <functional>
#include <string>

#include "codegen/codegen.h"

namespace llvm {
class Module;
}

namespace braze {

/// Compiles what `emit` writes to an ELF object. The cache is asked for the IR without the names of
/// its functions, so the key is all that decides the code, and equal kernels share it.
std::string compile_unit(const std::function<void(llvm::Module&)>& emit, const Target& target,
                         const CodeCache& cache, const ListingSink& listings);

}  // namespace braze
