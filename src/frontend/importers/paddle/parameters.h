#pragma once

#include <string_view>
#include <vector>

#include "frontend/importers/paddle/program.h"

namespace braze::paddle {

/// Reads the `bytes` of a .pdiparams file. It holds no names: only a tensor for each of the saved
/// `parameters`, in the order of their names. Throws unless their types and their count agree.
/// With `discards`, the tensors are moved out of `bytes`.
NamedTensors parse_parameters(std::string_view bytes, const std::vector<Endpoint>& parameters,
                              bool discards = false);

}  // namespace braze::paddle
