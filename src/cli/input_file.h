#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "braze/tensor.h"

namespace braze {

/// What `--inputs` names: an .npz file, or an .npy file, whose one array has no name. Errors name
/// the file.
class InputFile {
 public:
  /// Holds no arrays.
  InputFile() = default;
  /// Detects the format from the file's contents.
  explicit InputFile(std::filesystem::path path);

  /// The arrays for a model whose inputs have these `names`. An unnamed array is accepted only if
  /// the model has one input.
  [[nodiscard]] NamedTensors arrays_for(std::span<const std::string> names) const;

 private:
  std::filesystem::path path_;
  NamedTensors named_;
  std::optional<Tensor> unnamed_;
};

}  // namespace braze
