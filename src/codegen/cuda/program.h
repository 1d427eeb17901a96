#pragma once

// A module's CUDA kernels, and the arguments that the host's code must pass to them.

#include <string>
#include <vector>

#include "codegen/cuda/nvrtc.h"
#include "ir/loops/module.h"

namespace braze {

/// An extra argument of a kernel. These follow the pointers to its function's parameters.
struct CudaArgument {
  enum class Kind : uint8_t {
    Fault,
    FirstSite,
    Size,
    /// The multiplier and shift that divide by `size`.
    Divisor,
  };
  Kind kind;
  Index size = 0;

  friend bool operator==(const CudaArgument&, const CudaArgument&) = default;
};

struct CudaKernel {
  std::string source;
  std::vector<CudaArgument> arguments;
  /// The shared memory that a launch has to ask for.
  int64_t dynamic_shared_bytes = 0;
};

/// A module's device code.
struct CudaProgram {
  /// A kernel for each variant of each routine, in order.
  std::vector<CudaKernel> kernels;
  CudaBinary binary;
};

/// `function` as CUDA C++, to be compiled after the text of `prelude.cuh`.
CudaKernel emit_cuda_kernel(const Function& function);

}  // namespace braze
