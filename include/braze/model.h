#pragma once

// Building a model in C++, or reading one from ONNX.

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "braze/dim.h"
#include "braze/error.h"
#include "braze/tensor.h"

namespace braze {

class Builder;

/// A tensor that a model computes. The functions of `braze/ops.h` make new values from it.
class Value {
 public:
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] Shape shape() const;
  [[nodiscard]] int rank() const;
  /// The size of one axis. Here and everywhere, a negative axis counts from the end.
  [[nodiscard]] Dim dim(int axis) const;

 private:
  friend class Builder;
  Value(std::shared_ptr<Builder> builder, int node) : builder_(std::move(builder)), node_(node) {}

  std::shared_ptr<Builder> builder_;
  int node_;
};

/// A graph of tensor operations with named inputs and outputs. Copies refer to the same graph.
///
///   Model model;
///   Value x = model.input("x", DType::F32, {"rows", "columns"});
///   model.output("y", softmax(x, -1));
class Model {
 public:
  Model();

  /// Adds an input. Each dimension is a number or a name, and equal names have equal sizes.
  Value input(const std::string& name, DType dtype, const Shape& shape);
  Value constant(const Tensor& tensor);
  void output(const std::string& name, const Value& value);

 private:
  friend class Builder;
  std::shared_ptr<Builder> builder_;
};

/// The range of sizes that each named dimension may take. A range of one size fixes it.
using DimRanges = std::map<std::string, DimRange>;

/// Reads an ONNX file, and any external weights beside it.
Model load_onnx(const std::filesystem::path& file, const DimRanges& dims = {});
/// Reads a serialised ONNX model whose weights are inline.
Model parse_onnx(std::span<const std::byte> bytes, const DimRanges& dims = {});

}  // namespace braze
