#pragma once

#include <filesystem>

#include "braze/model.h"

namespace braze {

/// Reads the .json program that `paddle.jit.save` writes, and the .pdiparams file beside it. An
/// axis of unknown size is named after its input and position: "x.0" is axis 0 of the input "x".
Model load_paddle(const std::filesystem::path& file, const DimRanges& dims = {});

}  // namespace braze
