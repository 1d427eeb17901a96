#pragma once

// NumPy's format for named arrays: a zip archive of .npy files. Errors name the file and the array.

#include <filesystem>
#include <span>
#include <string>
#include <utility>

#include "braze/tensor.h"

namespace braze {

NamedTensors read_npz(const std::filesystem::path& file);

/// Keeps the order of `arrays`. After a failure, whatever was at `file` is still whole.
void write_npz(const std::filesystem::path& file,
               std::span<const std::pair<std::string, Tensor>> arrays);

}  // namespace braze
