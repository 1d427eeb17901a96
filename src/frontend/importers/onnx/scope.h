#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "frontend/builder/builder.h"
#include "frontend/importers/onnx/call.h"
#include "frontend/importers/onnx/proto.h"
#include "frontend/importers/onnx/tensor_reader.h"

namespace braze::onnx {

/// Builds the nodes of one graph, subgraph or function call, and holds its values by name.
class Scope {
 public:
  /// What all of a model's scopes share.
  struct Context {
    const ModelProto& model;
    Builder& builder;
    const TensorReader& tensors;
    /// Counts the nodes that calls have expanded to.
    int64_t inlined_nodes = 0;
  };

  /// Throws for an unknown `opset`, and lists all the unsupported operators in `graph`.
  Scope(Context& context, const GraphProto& graph, std::optional<int64_t> opset);

  [[nodiscard]] bool has_initializer(std::string_view name) const {
    return initializers_.contains(name);
  }
  /// Gives `name` a value.
  void define(std::string_view name, const Datum& value);
  /// Says that the value `name` holds codes of `type`.
  void set_narrow_type(std::string_view name, const NarrowType* type) {
    narrow_types_[name] = type;
  }
  /// Once the inputs are defined, builds the graph and returns its outputs.
  Data build();

 private:
  void add_node(const NodeProto& node);
  Data apply(const NodeProto& node, Data inputs);
  Data call(const FunctionProto& function, const NodeProto& node, const Data& inputs);
  /// A scope for `graph`, which the node being built holds or calls.
  [[nodiscard]] Scope nested(const GraphProto& graph, int64_t opset) const;
  /// `node`, with the values of the attributes that it takes from the call.
  [[nodiscard]] NodeProto with_arguments(NodeProto node) const;
  /// Looks `name` up here and in the outer scopes. A refusal calls it a `role`, such as "input".
  Datum find(std::string_view name, std::string_view role);
  /// Null unless the value `name`, which `find` has found, holds codes.
  [[nodiscard]] const NarrowType* narrow_type(std::string_view name) const;
  /// Codes have no meaning outside their scope, except as the model's own outputs.
  void refuse_codes(std::string_view name, std::string_view role) const;

  Context& context_;
  const GraphProto& graph_;
  int64_t opset_;
  int depth_ = 0;
  /// For a subgraph, the enclosing scope, whose values it can read. Otherwise null.
  Scope* outer_ = nullptr;
  /// The attributes of the call that is being expanded, and after them the function's defaults.
  std::vector<AttributeProto> arguments_;
  std::unordered_map<std::string_view, const TensorProto*> initializers_;
  std::unordered_map<std::string_view, Datum> values_;
  std::unordered_map<std::string_view, const NarrowType*> narrow_types_;
};

}  // namespace braze::onnx
