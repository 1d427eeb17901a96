// The host's code for one routine on a CPU: it picks the first variant whose precondition holds,
// and hands its tasks to the runtime.

#include <cstddef>

#include "codegen/host/launcher.h"
#include "runtime/descriptor.h"

namespace braze {
namespace {

class CpuLauncher : Launcher {
 public:
  using Launcher::Launcher;

  llvm::Function* emit(const Routine& routine, std::span<llvm::Function* const> kernels) {
    skip_needless_copy(routine);
    for (size_t i = 0; i < kernels.size(); ++i) {
      const Function& variant = routine.variants[i];
      finish_if(b_.getTrue(), variant.precondition.sizes, [&] {
        call_runtime(
            offsetof(braze_call, launch), b_.getVoidTy(),
            {kernels[i], function_->getArg(1), indices_.index(product(extents_of(variant.tasks))),
             indices_.index(variant.cycles)});
      });
    }
    return finish();
  }
};

}  // namespace

llvm::Function* emit_cpu_launcher(llvm::Module& out, const Routine& routine,
                                  std::span<const Index> symbols,
                                  std::span<llvm::Function* const> kernels) {
  return CpuLauncher(out, routine.variants.back().name, symbols).emit(routine, kernels);
}

}  // namespace braze
