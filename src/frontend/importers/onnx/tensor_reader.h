#pragma once

#include <map>

#include "braze/tensor.h"
#include "frontend/importers/onnx/narrow_types.h"
#include "frontend/importers/onnx/proto.h"

namespace braze {
class ModelFiles;
}

namespace braze::onnx {

/// The dtype for a `TensorProto.DataType`. Throws, naming the type, if there is none.
DType dtype_of(int64_t data_type);

/// ONNX's name for a `TensorProto.DataType`, such as "float".
std::string_view type_name(int64_t data_type);

/// Reads weights from wherever a model keeps them.
class TensorReader {
 public:
  /// Borrows `files`. If that is null, external data is refused. Otherwise each tensor's raw data
  /// is moved out of the model's bytes.
  explicit TensorReader(ModelFiles* files) : files_(files) {}

  /// Allocates only once the data is known to be there, whatever shape the file claims.
  [[nodiscard]] Tensor read(const TensorProto& proto) const;
  /// The codes of a tensor of the narrow `type`.
  [[nodiscard]] Tensor read_codes(TensorProto proto, const NarrowType& type) const;

 private:
  [[nodiscard]] Tensor read_external(const TensorProto& proto) const;
  [[nodiscard]] Tensor read_raw(const TensorProto& proto, std::string_view data) const;

  ModelFiles* files_;
  /// By the address of their raw data. A loop's body or a function may read one again.
  mutable std::map<const char*, Tensor> moved_;
};

}  // namespace braze::onnx
