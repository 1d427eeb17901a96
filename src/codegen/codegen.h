#pragma once

// The steps from a module to an artifact's bytes, in order: device code, host code, linking and
// assembling the file.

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

/// Prints the module's kernels as CUDA C++, and compiles them with NVRTC.
CudaProgram build_cuda(const Module& module, const Target& target, const ListingSink& listings);

/// Compiles the CPU's code and the descriptor to an ELF object. For a GPU, it embeds `device`.
std::string emit_object(const Module& module, const CudaProgram& device, const Target& allowed,
                        const ListingSink& listings);

/// Links `object` into a shared library, within this process. The result needs no other library,
/// and its segments are aligned for the largest pages that its CPU may use: 64 KiB on aarch64.
std::string link_shared_object(const std::string& object);

/// What an artifact holds for one target, with the weights not yet packed.
struct LinkedModule {
  std::string code;
  std::vector<Weight> weights;
  int64_t weights_bytes = 0;
};

/// The bytes of the artifact's file. `targets` are in order of preference, with the best last. Each
/// weight is freed once it is packed, unless the caller still refers to it.
Tensor assemble_artifact(std::vector<LinkedModule> targets);

}  // namespace braze
