#pragma once

#include <filesystem>
#include <optional>

#include "braze/tensor.h"
#include "frontend/onnx/proto.h"

namespace braze::onnx {

/// The dtype for a `TensorProto.DataType`. Throws, naming the type, if there is none.
DType dtype_of(int64_t data_type);

/// Reads weights from wherever a model keeps them.
class TensorReader {
 public:
  /// External locations are relative to `folder`, and are refused if there is none.
  explicit TensorReader(std::optional<std::filesystem::path> folder) : folder_(std::move(folder)) {}

  /// Allocates only once the data is known to be there, whatever shape the file claims.
  [[nodiscard]] Tensor read(const TensorProto& proto) const;

 private:
  [[nodiscard]] Tensor read_external(const TensorProto& proto) const;

  std::optional<std::filesystem::path> folder_;
};

}  // namespace braze::onnx
