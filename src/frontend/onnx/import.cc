#include <fmt/format.h>

#include <algorithm>

#include "braze/model.h"
#include "frontend/inputs.h"
#include "frontend/mapped_file.h"
#include "frontend/onnx/scope.h"
#include "frontend/within.h"

namespace braze {
namespace onnx {
namespace {

/// Some exporters give every unknown dimension the same placeholder, without meaning them equal.
bool is_unnamed(std::string_view name) {
  return name.empty() || name == "?" || name == "-1" || name == "None";
}

Value add_input(Inputs& inputs, const ValueInfoProto& input) {
  if (!input.is_tensor) refuse("only tensors are supported");
  if (!input.shape) refuse("it has no declared shape, and at least its rank must be known");
  std::vector<Inputs::Axis> axes;
  for (const auto& [size, name] : *input.shape)
    axes.push_back({size, is_unnamed(name) ? "" : name});
  return inputs.add(std::string(input.name), dtype_of(input.elem_type), axes);
}

Model import_model(std::string_view bytes, const TensorReader& tensors, const DimRanges& dims) {
  const ModelProto proto = parse_model(bytes);
  const GraphProto& graph = proto.graph;
  Model model;
  Builder& builder = Builder::of(model);
  Scope::Context context{proto, builder, tensors};
  Scope scope(context, graph, proto.opset);
  if (graph.outputs.empty()) refuse("the model has no outputs");

  Inputs inputs(builder, dims);
  for (const ValueInfoProto& input : graph.inputs) {
    if (scope.has_initializer(input.name)) continue;
    within(fmt::format("input '{}'", input.name),
           [&] { scope.define(input.name, add_input(inputs, input)); });
  }
  inputs.check_ranges_are_used();
  const std::vector<Value> results = scope.build();
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string name(graph.outputs[i].name);
    // A function that returns one tensor twice exports so.
    if (std::ranges::count(builder.graph().outputs, name, &Port::name) == 0)
      builder.output(name, results[i]);
  }
  return model;
}

}  // namespace
}  // namespace onnx

Model load_onnx(const std::filesystem::path& file, const DimRanges& dims) {
  return within(file.string(), [&] {
    const MappedFile mapped(file);
    Model model = onnx::import_model(mapped.bytes(), onnx::TensorReader(file.parent_path()), dims);
    Builder::of(model).set_source(file.string());
    return model;
  });
}

Model parse_onnx(std::span<const std::byte> bytes, const DimRanges& dims) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return onnx::import_model(text, onnx::TensorReader(std::nullopt), dims);
}

}  // namespace braze
