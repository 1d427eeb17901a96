#pragma once

// The importers, with what the command line and Python ask of them beyond the public functions.

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "braze/model.h"

namespace braze {

struct ImportOptions {
  DimRanges dims;
  /// The inputs and weights to add gradients for. Such a weight becomes an input.
  std::vector<std::string> variables = {};
  /// Values for inputs, which then are inputs no more. Each is converted to its input's dtype.
  NamedTensors constants = {};
  /// The tensors to compute, in place of the model's own outputs.
  std::vector<std::string> outputs = {};
  /// The inputs that have a default in the model, and are to be given at each run all the same.
  std::vector<std::string> overridden = {};
};

/// Reads a `.braze` file as a text graph, one with Paddle's extensions as Paddle's, and any other
/// as ONNX.
Model load_model(const std::filesystem::path& file, const ImportOptions& options);

Model load_text_graph(const std::filesystem::path& file, const ImportOptions& options);

namespace onnx {
Model load(const std::filesystem::path& file, const ImportOptions& options);
Model parse(std::span<const std::byte> bytes, const ImportOptions& options);
}  // namespace onnx

namespace paddle {
Model load(const std::filesystem::path& file, const ImportOptions& options);
/// Takes what the `.json` and `.pdiparams` files hold.
Model parse(std::string_view program, std::string_view parameters, const ImportOptions& options);
}  // namespace paddle

}  // namespace braze
