#pragma once

// The importers, with what the command line and Python ask of them beyond the public functions.

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "braze/model.h"
#include "frontend/importers/source_files.h"

namespace braze {

/// An axis of an input. A negative `size` is unknown. With no `name`, axis 0 of the input "x" is
/// called "x.0".
struct InputAxis {
  int64_t size;
  std::string name = {};
};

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
  /// Shapes for ONNX inputs, in place of those that the model declares.
  std::map<std::string, std::vector<InputAxis>> shapes = {};
};

enum class Format : uint8_t { Onnx, Paddle, TextGraph };

/// A model as it is stored, whose own file has been read. Errors name that file.
class SavedModel {
 public:
  /// By default, a `.braze` file is a text graph, one with Paddle's extensions is Paddle's, and any
  /// other is ONNX.
  explicit SavedModel(const std::filesystem::path& file, std::optional<Format> format = {});
  /// Borrows a serialised ONNX model whose weights are inline.
  explicit SavedModel(std::span<const std::byte> onnx);

  [[nodiscard]] Format format() const { return format_; }
  [[nodiscard]] std::string_view contents() const { return contents_; }
  /// Empty for a model that is no file.
  [[nodiscard]] const std::filesystem::path& file() const { return file_; }

  /// Visits, in pieces, the contents of each file beside the model that an import may read. Every
  /// file starts with its size.
  void visit_files_beside(const std::function<void(std::span<const std::byte>)>& visit);

  /// Moves the weights out of the file's contents. Throws if any file has changed since it was
  /// first read.
  Model import(const ImportOptions& options) &&;

 private:
  [[nodiscard]] std::set<std::filesystem::path> files_beside() const;

  std::filesystem::path file_;
  Format format_ = Format::Onnx;
  std::optional<ModelFiles> files_;
  /// What `contents_` lies in, unless that is borrowed.
  Tensor memory_;
  std::string_view contents_;
};

inline Model load_model(const std::filesystem::path& file, const ImportOptions& options) {
  return SavedModel(file).import(options);
}

Model parse_text_graph(std::string_view text, const ImportOptions& options);

namespace onnx {
/// External data comes from `files`, and is refused if that is null. Otherwise `bytes` are the
/// contents of the model's file, which are discarded as weights are read.
Model parse(std::string_view bytes, ModelFiles* files, const ImportOptions& options);
/// The locations of the model's external data.
std::set<std::filesystem::path> external_files(std::string_view bytes);
}  // namespace onnx

namespace paddle {
/// The file of the parameters of the program in `file`. Throws if `file` is not named as a program.
std::filesystem::path parameters_beside(const std::filesystem::path& file);
/// Reads any parameters from `parameters`, which is one of `files`.
Model load(std::string_view program, ModelFiles& files, const std::filesystem::path& parameters,
           const ImportOptions& options);
/// Takes what the `.json` and `.pdiparams` files hold.
Model parse(std::string_view program, std::string_view parameters, const ImportOptions& options);
}  // namespace paddle

}  // namespace braze
