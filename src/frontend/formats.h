#pragma once

#include <filesystem>

#include "braze/model.h"

namespace braze {

/// Reads a file with one of Paddle's extensions as Paddle's, and any other as ONNX.
Model load_model(const std::filesystem::path& file, const DimRanges& dims);

}  // namespace braze
