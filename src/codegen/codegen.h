#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "braze/tensor.h"
#include "codegen/cuda/program.h"
#include "ir/loops/module.h"
#include "target/target.h"

namespace braze {

/// Receives a listing of the code, with its file extension. An empty function asks for none.
using ListingSink = std::function<void(std::string_view extension, const std::string& text)>;

/// The kernels as CUDA C++, and what NVRTC makes of that.
CudaProgram build_cuda(const Module& module, const Target& target, const ListingSink& listings);

/// The host's code and the descriptor, as an ELF object. For a GPU, it holds the `device` program.
std::string emit_object(const Module& module, const CudaProgram& device, const Target& target,
                        const ListingSink& listings);

/// Links in this process. The result needs no other library, and its segments are aligned for the
/// largest pages that its CPU may use: 64 KiB on aarch64.
std::string link_shared_object(const std::string& object);

/// What an artifact holds for one target, with the weights not yet packed.
struct LinkedModule {
  std::string code;
  std::vector<Weight> weights;
  int64_t weights_bytes = 0;
};

/// The bytes of the file, for one target or several, the most preferred last.
Tensor assemble_artifact(std::span<const LinkedModule> targets);

}  // namespace braze
