#pragma once

// A launcher is the host's function for one routine. It picks a variant, and starts it.

#include <llvm/IR/Module.h>

#include <functional>
#include <span>

#include "codegen/cuda/program.h"
#include "codegen/kernel_words.h"
#include "codegen/llvm/index_emitter.h"
#include "ir/loops/module.h"

namespace braze {

/// Builds one launcher, which takes a `braze_call` and the array that kernel_words.h lays out.
class Launcher {
 public:
  Launcher(llvm::Module& out, const std::string& name, std::span<const Index> symbols);

 protected:
  llvm::Value* call_runtime(size_t offset, llvm::Type* result, std::vector<llvm::Value*> arguments);
  /// Emits a branch that runs `emit`'s code and returns, if both `condition` and `sizes` hold.
  void finish_if(llvm::Value* condition, const Guard& sizes, const std::function<void()>& emit);
  /// Returns at once from a copy whose source is its destination.
  void skip_needless_copy(const Routine& routine);
  llvm::Function* finish();
  llvm::Value* word(unsigned position);

  llvm::IRBuilder<> b_;
  llvm::Function* function_;
  IndexEmitter indices_;
};

/// `kernels` has the function of each of the routine's variants.
llvm::Function* emit_cpu_launcher(llvm::Module& out, const Routine& routine,
                                  std::span<const Index> symbols,
                                  std::span<llvm::Function* const> kernels);

/// `launchers` has one function for each routine. A chain's launcher ignores its array of words.
llvm::Function* emit_chain_launcher(llvm::Module& out, const Module& module,
                                    const PlacedChain& chain,
                                    std::span<llvm::Function* const> launchers);

/// The routine's variants are the kernels of `program` from `first_kernel` on.
llvm::Function* emit_cuda_launcher(llvm::Module& out, const Routine& routine,
                                   std::span<const Index> symbols, const CudaProgram& program,
                                   int64_t first_kernel);

}  // namespace braze
