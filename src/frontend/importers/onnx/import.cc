#include <fmt/format.h>

#include <algorithm>
#include <map>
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

std::vector<InputAxis> axes_of(const ValueInfoProto& input, const ImportOptions& options) {
  if (const auto given = options.shapes.find(std::string(input.name));
      given != options.shapes.end())
    return given->second;
  if (!input.shape)
    refuse_until_fixed("it has no declared shape, and at least its rank must be known");
  std::vector<InputAxis> axes;
  for (const auto& [size, name] : *input.shape)
    axes.push_back({size, std::string(is_unnamed(name) ? "" : name)});
  return axes;
}

Value add_input(Inputs& inputs, const ValueInfoProto& input, const ImportOptions& options) {
  if (!input.is_tensor) refuse("only tensors are supported");
  const std::vector<InputAxis> axes = axes_of(input, options);
  if (const NarrowType* type = find_narrow_type(input.elem_type))
    return codes_from_bytes(inputs.add(std::string(input.name), DType::U8, axes), *type);
  return inputs.add(std::string(input.name), dtype_of(input.elem_type), axes);
}

/// Whether the options replace the default that the model has for the input `name`.
bool is_overridden(std::string_view name, const ImportOptions& options) {
  return options.constants.contains(std::string(name)) ||
         std::ranges::count(options.overridden, name) > 0;
}

/// Gives the graph the outputs of `options`, and drops the nodes and the inputs that they do not
/// need.
void cut(GraphProto& graph, const ImportOptions& options) {
  const std::vector<std::string>& names = options.outputs;
  std::map<std::string_view, const NodeProto*> makers;
  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view name : node.outputs) makers.emplace(name, &node);
  }
  makers.erase("");
  graph.outputs.clear();
  for (const std::string& name : names) {
    if (!makers.contains(name) &&
        std::ranges::count(graph.inputs, name, &ValueInfoProto::name) == 0)
      refuse("there is no tensor '{}' to make an output", name);
    graph.outputs.push_back({.name = name, .shape = {}});
  }
  std::set<std::string_view> needed;
  for (std::vector<std::string_view> pending(names.begin(), names.end()); !pending.empty();) {
    const std::string_view name = pending.back();
    pending.pop_back();
    if (name.empty() || !needed.insert(name).second || !makers.contains(name)) continue;
    for (const auto* read : {&makers[name]->inputs, &makers[name]->captures})
      pending.insert(pending.end(), read->begin(), read->end());
  }
  const auto is_needed = [&](std::string_view name) { return needed.contains(name); };
  std::erase_if(graph.nodes,
                [&](auto& node) { return std::ranges::none_of(node.outputs, is_needed); });
  std::erase_if(graph.inputs, [&](const ValueInfoProto& input) {
    return !is_needed(input.name) && !is_overridden(input.name, options);
  });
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

void add_external_files(const GraphProto& graph, std::set<std::filesystem::path>& files) {
  const auto add = [&](const TensorProto& tensor) {
    const auto location = tensor.external_data.find("location");
    if (tensor.is_external && location != tensor.external_data.end())
      files.emplace(location->second);
  };
  std::ranges::for_each(graph.initializers, add);
  for (const NodeProto& node : graph.nodes) {
    for (const AttributeProto& attribute : node.attributes) {
      if (const auto* tensor = std::get_if<TensorProto>(&attribute.value)) add(*tensor);
      if (const auto* inner = std::get_if<Subgraph>(&attribute.value))
        add_external_files(**inner, files);
    }
  }
}

}  // namespace

std::set<std::filesystem::path> external_files(std::string_view bytes) {
  const ModelProto model = parse_model(bytes);
  std::set<std::filesystem::path> files;
  add_external_files(model.graph, files);
  for (const auto& [name, function] : model.functions) {
    GraphProto body = function.body;
    body.nodes.emplace_back().attributes = function.defaults;
    add_external_files(body, files);
  }
  return files;
}

Model parse(std::string_view bytes, ModelFiles* files, const ImportOptions& options) {
  const TensorReader tensors(files);
  ModelProto proto = parse_model(bytes);
  if (!options.outputs.empty()) cut(proto.graph, options);
  const GraphProto& graph = proto.graph;
  Model model;
  Builder& builder = Builder::of(model);
  Scope::Context context{proto, builder, tensors};
  Scope scope(context, graph, standard_opset(proto));
  if (graph.outputs.empty()) refuse("the model has no outputs");

  for (const std::string& name : options.overridden) {
    if (!scope.has_initializer(name) ||
        std::ranges::count(graph.inputs, name, &ValueInfoProto::name) == 0)
      refuse("'{}' cannot be overridden: only an initialiser that the model lists as an input can",
             name);
    if (options.constants.contains(name)) refuse("'{}' cannot be both fixed and overridden", name);
  }
  Inputs inputs(builder, options);
  for (const ValueInfoProto& input : graph.inputs) {
    if (scope.has_initializer(input.name) && !is_overridden(input.name, options)) continue;
    within(fmt::format("input '{}'", input.name),
           [&] { scope.define(input.name, add_input(inputs, input, options)); });
    scope.set_narrow_type(input.name, find_narrow_type(input.elem_type));
  }
  inputs.check_options_are_used();
  const std::set<std::string_view> variables(options.variables.begin(), options.variables.end());
  std::vector<std::string> weights;
  for (const TensorProto& weight : graph.initializers) {
    const std::string& name = weights.emplace_back(weight.name);
    if (!variables.contains(name) || is_overridden(name, options)) continue;
    within(fmt::format("initialiser '{}'", name), [&] {
      const Shape shape(weight.dims.begin(), weight.dims.end());
      scope.define(weight.name, builder.input(name, dtype_of(weight.data_type), shape));
    });
  }
  const Data results = scope.build();
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string name(graph.outputs[i].name);
    if (results[i].is_nothing()) refuse("output '{}' has no value", name);
    if (results[i].sequence() != nullptr)
      refuse("output '{}' is a sequence, and only tensors are supported", name);
    // Exporters repeat an output's name when a function returns one tensor twice.
    if (!builder.has_output(name)) builder.output(name, *results[i].tensor());
  }
  add_gradient_outputs(builder, options.variables, weights);
  return model;
}

}  // namespace braze::onnx
