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

/// Returns what `compile` gave when it was last called for an equal `source`, or else calls it.
using CodeCache = std::function<std::string(std::string_view source,
                                            const std::function<std::string()>& compile)>;

/// Prints the module's kernels as CUDA C++, and compiles them with NVRTC.
CudaProgram build_cuda(const Module& module, const Target& target, const CodeCache& cache,
                       const ListingSink& listings);

/// Compiles one part of the CPU's code to an ELF object.
using Unit = std::function<std::string(const CodeCache& cache, const ListingSink& listings)>;

/// A unit for each routine and each chain, one for the host's program, and one for the descriptor,
/// which embeds `device`. The slowest to compile come first, and any number may compile at once.
/// They borrow `module` and `device`.
std::vector<Unit> units_of(const Module& module, const CudaProgram& device, const Target& target);

/// Links `objects` into a shared library, within this process. The result needs no other library,
/// and its segments are aligned for the largest pages that its CPU may use: 64 KiB on aarch64.
std::string link_shared_object(std::span<const std::string> objects);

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
