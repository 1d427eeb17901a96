#pragma once

// The parts of onnx.proto that the importer reads. Every string_view points into the parsed bytes.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

namespace braze::onnx {

/// How deeply graphs may lie within graphs, and functions call functions.
constexpr int kMostNesting = 64;

struct GraphProto;
using Subgraph = std::shared_ptr<const GraphProto>;

struct TensorProto {
  std::string_view name;
  int64_t data_type = 0;
  std::vector<int64_t> dims;
  std::optional<std::string_view> raw_data;
  bool is_external = false;
  std::map<std::string_view, std::string_view> external_data;
  /// The whole message, from which `for_each_typed_value` reads weights without a copy between.
  std::string_view encoded;
};

struct AttributeProto {
  std::string_view name;
  /// Empty for the kinds that no supported operator takes, such as types.
  std::variant<std::monostate, int64_t, float, std::string_view, TensorProto, std::vector<int64_t>,
               std::vector<float>, std::vector<std::string_view>, Subgraph>
      value;
  /// In a function, the attribute of the call that gives the value, if any.
  std::string_view reference;
};

struct NodeProto {
  std::string_view name;
  std::string_view op_type;
  /// Empty for the standard operators.
  std::string_view domain;
  std::string_view overload;
  /// An empty name stands for an optional input or output that is left out.
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
  /// The values that its subgraphs read from outside themselves.
  std::vector<std::string_view> captures;
};

struct DimensionProto {
  /// Negative if the size is not fixed.
  int64_t value = -1;
  std::string_view param;
};

struct ValueInfoProto {
  std::string_view name;
  bool is_tensor = false;
  int64_t elem_type = 0;
  std::optional<std::vector<DimensionProto>> shape;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  std::string_view name = {};
  std::string_view doc_string = {};
};

struct FunctionProto {
  /// The body's inputs and outputs have names, but no types.
  GraphProto body;
  std::vector<AttributeProto> defaults;
  std::optional<int64_t> opset;
};

/// A domain, a name and an overload.
using FunctionName = std::tuple<std::string_view, std::string_view, std::string_view>;

struct ModelProto {
  GraphProto graph;
  std::map<FunctionName, FunctionProto> functions;
  /// The version of the standard operator set, if the model imports it.
  std::optional<int64_t> opset;
  int64_t ir_version = 0;
  std::string_view producer_name;
  std::string_view domain;
  std::optional<int64_t> model_version;
  std::string_view doc_string;
  std::map<std::string_view, std::string_view> metadata_props;
};

/// Throws Error, saying what `bytes` are instead, if they are not a whole model.
ModelProto parse_model(std::string_view bytes);

/// Visits the bits of each element in `float_data`, `int32_data` and the other typed fields.
void for_each_typed_value(const TensorProto& tensor, const std::function<void(uint64_t)>& visit);

}  // namespace braze::onnx
