#pragma once

#include <filesystem>

#include "braze/model.h"

namespace braze {

/// Reads the .json program that `paddle.jit.save` writes, and the .pdiparams file beside it.
/// An unknown axis 0 of the input "x" is the dimension "x.0".
Model load_paddle(const std::filesystem::path& file, const DimRanges& dims = {});

}  // namespace braze
