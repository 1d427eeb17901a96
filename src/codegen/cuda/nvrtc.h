#pragma once

// NVIDIA's run-time compiler, loaded at first use. Failures throw Error.

#include <string>

namespace braze {

struct CudaBinary {
  std::string cubin;
  std::string ptx;
  /// The assembler's account of each kernel: registers, shared memory and spills.
  std::string report;
};

/// Compiles for an `architecture` such as 90. Only an explicit `fma` skips a rounding.
CudaBinary compile_cuda(const std::string& source, int architecture);
/// Such as "12.9".
std::string nvrtc_version();

/// The newest architecture that NVRTC knows and that card 0 can run.
int local_cuda_architecture();

}  // namespace braze
