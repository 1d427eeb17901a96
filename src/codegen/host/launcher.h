#pragma once

// A launcher is the host's function for one routine. It picks a variant, and starts it.

#include <llvm/IR/Module.h>

#include <functional>

#include "codegen/cuda/program.h"
#include "codegen/kernel_words.h"
#include "codegen/llvm/index_emitter.h"
#include "ir/loops/module.h"
#include "target/target.h"

namespace braze {

/// The launcher's declaration in `out`. It takes a `braze_call` and the array that kernel_words.h
/// lays out. A chain's launcher ignores the array.
llvm::Function* launcher_of(llvm::Module& out, const Routine& routine);
llvm::Function* launcher_of(llvm::Module& out, const Chain& chain);

/// Builds the launcher of one routine.
class Launcher {
 public:
  Launcher(llvm::Module& out, const Routine& routine);

 protected:
  llvm::Value* call_runtime(size_t offset, llvm::Type* result, std::vector<llvm::Value*> arguments);
  /// Emits a branch that runs `emit`'s code and returns, if both `condition` and `sizes` hold.
  void finish_if(llvm::Value* condition, const Guard& sizes, const std::function<void()>& emit);
  /// Returns at once from a copy whose source is its destination.
  void skip_needless_copy();
  llvm::Value* word(unsigned position);

  const Routine& routine_;
  llvm::IRBuilder<> b_;
  llvm::Function* function_;
  IndexEmitter indices_;
};

/// Emits a kernel for each of the routine's variants, and the launcher that picks one.
void emit_cpu_routine(llvm::Module& out, const Routine& routine, const Target& target);

void emit_chain(llvm::Module& out, const Module& module, const PlacedChain& chain);

/// The routine's variants are the kernels of `program` from `first_kernel` on.
void emit_cuda_launcher(llvm::Module& out, const Routine& routine, const CudaProgram& program,
                        int64_t first_kernel);

}  // namespace braze
