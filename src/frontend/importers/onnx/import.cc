#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <set>

#include "frontend/autodiff/gradient_outputs.h"
#include "frontend/importers/formats.h"
#include "frontend/importers/inputs.h"
#include "frontend/importers/onnx/scope.h"
#include "frontend/importers/source_files.h"
#include "frontend/importers/within.h"

namespace braze::onnx {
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
  if (const NarrowType* type = find_narrow_type(input.elem_type))
    return codes_from_bytes(inputs.add(std::string(input.name), DType::U8, axes), *type);
  return inputs.add(std::string(input.name), dtype_of(input.elem_type), axes);
}

/// A model need not import the standard operators if it uses only domains that are apart from them.
/// Any version then serves.
std::optional<int64_t> standard_opset(const ModelProto& model) {
  const auto is_apart = [](const NodeProto& node) {
    return node.domain == "ai.onnx.ml" || node.domain == "ai.onnx.preview.training";
  };
  const std::vector<NodeProto>& nodes = model.graph.nodes;
  if (!model.opset && !nodes.empty() && std::ranges::all_of(nodes, is_apart)) return 1;
  return model.opset;
}

Model import_model(std::string_view bytes, const TensorReader& tensors,
                   const ImportOptions& options) {
  const ModelProto proto = parse_model(bytes);
  const GraphProto& graph = proto.graph;
  Model model;
  Builder& builder = Builder::of(model);
  Scope::Context context{proto, builder, tensors};
  Scope scope(context, graph, standard_opset(proto));
  if (graph.outputs.empty()) refuse("the model has no outputs");

  Inputs inputs(builder, options.dims);
  for (const ValueInfoProto& input : graph.inputs) {
    if (scope.has_initializer(input.name)) continue;
    within(fmt::format("input '{}'", input.name),
           [&] { scope.define(input.name, add_input(inputs, input)); });
    scope.set_narrow_type(input.name, find_narrow_type(input.elem_type));
  }
  inputs.check_ranges_are_used();
  const std::set<std::string_view> variables(options.variables.begin(), options.variables.end());
  std::vector<std::string> weights;
  for (const TensorProto& weight : graph.initializers) {
    const std::string& name = weights.emplace_back(weight.name);
    if (!variables.contains(name)) continue;
    within(fmt::format("initialiser '{}'", name), [&] {
      const Shape shape(weight.dims.begin(), weight.dims.end());
      scope.define(weight.name, builder.input(name, dtype_of(weight.data_type), shape));
    });
  }
  const std::vector<Value> results = scope.build();
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string name(graph.outputs[i].name);
    // Exporters repeat an output's name when a function returns one tensor twice.
    if (!builder.has_output(name)) builder.output(name, results[i]);
  }
  add_gradient_outputs(builder, options.variables, weights);
  return model;
}

}  // namespace

Model load(const std::filesystem::path& file, const ImportOptions& options) {
  return within(file.string(), [&] {
    ModelFiles files(file);
    // A protobuf message's length has 32 bits. A larger file may be the weights, given by mistake.
    if (files.model().size() > std::numeric_limits<uint32_t>::max())
      refuse("this is not an ONNX model, which cannot be as large as 4 GiB");
    Model model = import_model(files.read_all(files.model()), TensorReader(&files), options);
    files.check_unchanged();
    Builder::of(model).set_source(file.string());
    return model;
  });
}

Model parse(std::span<const std::byte> bytes, const ImportOptions& options) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return import_model(text, TensorReader(nullptr), options);
}

}  // namespace braze::onnx
