// The host's code for one routine on a CPU: it picks the first variant whose precondition holds,
// and hands its tasks to the runtime.

#include <cstddef>

#include "codegen/cpu/emit_kernel.h"
#include "codegen/host/launcher.h"
#include "runtime/descriptor.h"

namespace braze {
namespace {

class CpuLauncher : Launcher {
 public:
  using Launcher::Launcher;

  void emit(std::span<llvm::Function* const> kernels) {
    skip_needless_copy();
    for (size_t i = 0; i < kernels.size(); ++i) {
      const Function& variant = routine_.variants[i];
      finish_if(b_.getTrue(), variant.precondition.sizes, [&] {
        call_runtime(
            offsetof(braze_call, queue), b_.getVoidTy(),
            {kernels[i], function_->getArg(1), b_.getInt64(word_count(routine_)),
             indices_.index(product(extents_of(variant.tasks))), indices_.index(variant.cycles)});
      });
    }
    b_.CreateRetVoid();
  }
};

}  // namespace

void emit_cpu_routine(llvm::Module& out, const Routine& routine, const Target& target) {
  std::vector<llvm::Function*> kernels;
  kernels.reserve(routine.variants.size());
  for (const Function& variant : routine.variants)
    kernels.push_back(emit_cpu_kernel(out, routine, variant, target));
  CpuLauncher(out, routine).emit(kernels);
}

}  // namespace braze
