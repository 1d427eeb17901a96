#pragma once

// The host's code for a whole artifact. It is the same for every target.

#include <llvm/IR/Module.h>

#include "codegen/cuda/program.h"
#include "ir/loops/module.h"
#include "target/target.h"

namespace braze {

/// The declaration of the descriptor's `run` function, which `emit_run` defines.
llvm::Function* run_function(llvm::Module& out);
void emit_run(llvm::Module& out, const Module& module);

/// Emits the descriptor, with its `measure` function.
void emit_descriptor(llvm::Module& out, const Module& module, const CudaProgram& device,
                     const Target& target);

}  // namespace braze
