#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "braze/tensor.h"
#include "ir/module.h"
#include "ir/target.h"

namespace braze {

/// Receives a listing of the code, with its file extension. An empty function asks for none.
using ListingSink = std::function<void(std::string_view extension, const std::string& text)>;

/// The kernels, the host code and the descriptor, as an ELF object.
std::string emit_object(const Module& module, const Target& target, const ListingSink& listings);

/// Links in this process. The result needs no other library.
std::string link_shared_object(const std::string& object);

/// The bytes of the file: the code, the weights in the layouts that it reads, and the trailer.
Tensor assemble_artifact(const std::string& shared_object, const Module& module);

}  // namespace braze
