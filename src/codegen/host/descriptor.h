#pragma once

// The host's code for a whole artifact. It is the same for every target.

#include <llvm/IR/Module.h>

#include <span>

#include "codegen/cuda/program.h"
#include "ir/loops/module.h"
#include "target/target.h"

namespace braze {

/// Emits the descriptor's `run` function. `launchers` has one function for each routine.
llvm::Function* emit_run(llvm::Module& out, const Module& module,
                         std::span<llvm::Function* const> launchers);

/// Emits the descriptor, with its `measure` and `run` functions.
void emit_descriptor(llvm::Module& out, const Module& module,
                     std::span<llvm::Function* const> launchers, const CudaProgram& device,
                     const Target& target);

}  // namespace braze
