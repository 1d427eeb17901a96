#include "codegen/codegen.h"
#include "runtime/descriptor.h"

namespace braze {
namespace {

constexpr const char* kPrelude =
#include "prelude.inc"
    ;
static_assert(BRAZE_FAULT_INDEX == 1 && BRAZE_FAULT_DIVISOR == 2, "as in the prelude");

}  // namespace

CudaProgram build_cuda(const Module& module, const Target& target, const ListingSink& listings) {
  CudaProgram program;
  std::string source = kPrelude;
  for (const Routine& routine : module.routines) {
    for (const Function& variant : routine.variants) {
      source += "\n" + program.kernels.emplace_back(emit_cuda_kernel(variant)).source;
    }
  }
  if (listings) listings("cu", source);
  program.binary = compile_cuda(source, target.cuda_architecture);
  if (listings) {
    listings("ptx", program.binary.ptx);
    listings("ptxas", program.binary.report);
    listings("cubin", program.binary.cubin);
  }
  return program;
}

}  // namespace braze
