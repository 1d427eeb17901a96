#include <iterator>
#include <sstream>

#include "codegen/codegen.h"
#include "runtime/descriptor.h"

namespace braze {
namespace {

constexpr const char* kPrelude =
#include "prelude.inc"
    ;
static_assert(BRAZE_FAULT_INDEX == 1 && BRAZE_FAULT_DIVISOR == 2, "as in the prelude");

/// The cache holds the binary's two texts, each ended by a NUL, and then its cubin.
CudaBinary compile_or_find(const std::string& source, const Target& target,
                           const CodeCache& cache) {
  std::istringstream stored(cache(target.name + nvrtc_version() + source, [&] {
    const auto [cubin, ptx, report] = compile_cuda(source, target.cuda_architecture);
    return fmt::format("{}{}{}{}{}", ptx.c_str(), '\0', report.c_str(), '\0', cubin);
  }));
  CudaBinary binary;
  std::getline(std::getline(stored, binary.ptx, '\0'), binary.report, '\0');
  binary.cubin.assign(std::istreambuf_iterator(stored), {});
  return binary;
}

}  // namespace

CudaProgram build_cuda(const Module& module, const Target& target, const CodeCache& cache,
                       const ListingSink& listings) {
  CudaProgram program;
  std::string source = kPrelude;
  for (const Routine& routine : module.routines) {
    for (const Function& variant : routine.variants) {
      source += "\n" + program.kernels.emplace_back(emit_cuda_kernel(variant)).source;
    }
  }
  if (listings) listings("cu", source);
  program.binary = compile_or_find(source, target, cache);
  if (listings) {
    listings("ptx", program.binary.ptx);
    listings("ptxas", program.binary.report);
    listings("cubin", program.binary.cubin);
  }
  return program;
}

}  // namespace braze
