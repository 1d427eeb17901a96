#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "braze/tensor.h"
#include "codegen/cuda/program.h"
#include "ir/module.h"
#include "ir/target.h"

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

/// The bytes of the file: the code, the weights in the layouts that it reads, and the trailer.
Tensor assemble_artifact(const std::string& shared_object, const Module& module);

/// One file of several targets' artifacts, the most preferred last.
Tensor bundle_artifacts(std::span<const Tensor> members);

}  // namespace braze
