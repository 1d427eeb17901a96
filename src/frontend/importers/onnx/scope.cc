#include "frontend/importers/onnx/scope.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "frontend/importers/onnx/node_order.h"
#include "frontend/importers/onnx/operators.h"
#include "frontend/importers/within.h"

namespace braze::onnx {
namespace {

/// Later operator sets are refused: one could change an operator's meaning but not its form.
constexpr int64_t kNewestOpset = 29;
/// Bounds inlining: functions that each call the next twice make a small file grow exponentially.
constexpr int64_t kMostInlinedNodes = 500'000;

/// These take codes as their first input, and give codes.
constexpr std::string_view kOnlyMoveElements[] = {"Expand",   "Flatten",   "Gather",
                                                  "Identity", "Reshape",   "Slice",
                                                  "Squeeze",  "Transpose", "Unsqueeze"};

const FunctionProto* find_function(const ModelProto& model, const NodeProto& node) {
  const auto found = model.functions.find({node.domain, node.op_type, node.overload});
  return found == model.functions.end() ? nullptr : &found->second;
}

/// Reports every unsupported operator in `graph` and the functions that it calls at once, so that
/// one attempt shows how far off a model is.
void check_operators(const ModelProto& model, const GraphProto& graph) {
  std::map<std::string, std::vector<std::string_view>> unsupported;
  std::set<const FunctionProto*> called;
  for (std::vector graphs = {&graph}; !graphs.empty();) {
    const std::vector<NodeProto>& nodes = graphs.back()->nodes;
    graphs.pop_back();
    for (const NodeProto& node : nodes) {
      if (const FunctionProto* function = find_function(model, node)) {
        if (called.insert(function).second) graphs.push_back(&function->body);
      } else if (find_operator(node.domain, node.op_type) == nullptr) {
        const std::string_view dot = node.domain.empty() ? "" : ".";
        unsupported[fmt::format("{}{}{}", node.domain, dot, node.op_type)].push_back(name_of(node));
      }
    }
  }
  if (unsupported.empty()) return;

  constexpr size_t kNamesShown = 10;
  std::vector<std::string> entries;
  for (const auto& [op, names] : unsupported) {
    const auto shown = std::span(names).first(std::min(names.size(), kNamesShown));
    const size_t rest = names.size() - shown.size();
    entries.push_back(fmt::format("{} ('{}'{})", op, fmt::join(shown, "', '"),
                                  rest > 0 ? fmt::format(" and {} more", rest) : ""));
  }
  refuse("unsupported operator{}: {}; --outputs can cut a model before {}",
         entries.size() > 1 ? "s" : "", fmt::join(entries, ", "),
         entries.size() > 1 ? "them" : "it");
}

}  // namespace

Scope::Scope(Context& context, const GraphProto& graph, std::optional<int64_t> opset)
    : context_(context), graph_(graph), opset_(opset.value_or(0)) {
  check_operators(context.model, graph);
  if (!opset) refuse("the model declares no operator set: it is truncated or damaged");
  if (opset_ < 1 || opset_ > kNewestOpset)
    refuse("operator set {} is not supported: the newest known is {}", opset_, kNewestOpset);
  for (const TensorProto& initializer : graph.initializers)
    initializers_[initializer.name] = &initializer;
}

void Scope::define(std::string_view name, const Datum& value) { values_.emplace(name, value); }

Data Scope::build() {
  Builder& builder = context_.builder;
  const std::string caller = builder.facts().origin();
  for (const NodeProto* node : dependency_order(graph_)) {
    builder.set_origin(describe(*node) + (caller.empty() ? "" : " in " + caller));
    within(describe(*node), [&] { add_node(with_arguments(*node)); });
  }
  builder.set_origin(caller);
  Data results;
  for (const ValueInfoProto& output : graph_.outputs) {
    const Datum result = find(output.name, "output");
    if (depth_ > 0) refuse_codes(output.name, "output");
    const NarrowType* type = narrow_type(output.name);
    results.push_back(type != nullptr ? bytes_from_codes(tensors_of({result})[0], *type) : result);
  }
  return results;
}

void Scope::add_node(const NodeProto& node) {
  Data inputs;
  inputs.reserve(node.inputs.size());
  for (std::string_view name : node.inputs) inputs.push_back(find(name, "input"));
  const FunctionProto* function = find_function(context_.model, node);
  for (std::string_view name : node.inputs) {
    if (function != nullptr) refuse_codes(name, "input");
  }
  const Data results =
      function != nullptr ? call(*function, node, inputs) : apply(node, std::move(inputs));
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= results.size()) refuse("output {} ('{}') is not supported", i, node.outputs[i]);
    define(node.outputs[i], results[i]);
  }
}

Data Scope::apply(const NodeProto& node, Data inputs) {
  Call call(node, std::move(inputs), opset_, context_.builder, context_.tensors,
            [this](const GraphProto& graph, const Data& given) {
              Scope inner = nested(graph, opset_);
              inner.outer_ = this;
              inner.arguments_ = arguments_;
              for (size_t i = 0; i < given.size(); ++i)
                inner.define(graph.inputs[i].name, given[i]);
              return inner.build();
            });
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (const NarrowType* type = narrow_type(node.inputs[i])) call.set_narrow_type(i, type);
  }
  if (std::ranges::count(kOnlyMoveElements, node.op_type) > 0)
    call.narrow_result = call.narrow_type(0);
  const Builder::OneOperator scope(context_.builder);
  Data results;
  try {
    results = find_operator(node.domain, node.op_type)->apply(call);
  } catch (const Error& error) {
    if (call.computed_inputs().empty()) throw;
    refuse_until_fixed("{}; {}", error.what(), needs_a_constant(call.computed_inputs().back()));
  }
  // This old attribute only hinted that a result may overwrite an input.
  if (opset_ < 6) call.ignore("consumed_inputs");
  call.check_all_read();
  if (call.narrow_result != nullptr && !node.outputs.empty())
    narrow_types_[node.outputs[0]] = call.narrow_result;
  return results;
}

Data Scope::call(const FunctionProto& function, const NodeProto& node, const Data& inputs) {
  const std::vector<ValueInfoProto>& parameters = function.body.inputs;
  if (inputs.size() > parameters.size())
    refuse("it has {} inputs, but its function takes {}", inputs.size(), parameters.size());
  Scope inner = nested(function.body, function.opset.value_or(opset_));
  inner.arguments_ = node.attributes;
  inner.arguments_.insert(inner.arguments_.end(), function.defaults.begin(),
                          function.defaults.end());
  for (size_t i = 0; i < parameters.size(); ++i)
    inner.define(parameters[i].name, i < inputs.size() ? inputs[i] : Datum());
  return inner.build();
}

Scope Scope::nested(const GraphProto& graph, int64_t opset) const {
  if (depth_ >= kMostNesting)
    refuse("calls are nested more than {} deep: a function may not call itself", kMostNesting);
  context_.inlined_nodes += std::ssize(graph.nodes);
  if (context_.inlined_nodes > kMostInlinedNodes)
    refuse("functions and branches expand to more than {} nodes", kMostInlinedNodes);
  Scope inner(context_, graph, opset);
  inner.depth_ = depth_ + 1;
  return inner;
}

NodeProto Scope::with_arguments(NodeProto node) const {
  const auto argument = [&](const AttributeProto& attribute) {
    return std::ranges::find(arguments_, attribute.reference, &AttributeProto::name);
  };
  // Drop each attribute that refers to an argument with no value and no default.
  std::erase_if(node.attributes, [&](const AttributeProto& attribute) {
    return !attribute.reference.empty() && argument(attribute) == arguments_.end();
  });
  for (AttributeProto& attribute : node.attributes) {
    if (!attribute.reference.empty()) attribute = {attribute.name, argument(attribute)->value, {}};
  }
  return node;
}

Datum Scope::find(std::string_view name, std::string_view role) {
  if (name.empty()) return {};
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  if (!has_initializer(name)) {
    if (outer_ == nullptr) refuse("{} '{}' is never defined", role, name);
    return outer_->find(name, role);
  }
  // Initialisers are read on first use, so that unused ones cost nothing.
  const TensorProto& proto = *initializers_.at(name);
  const NarrowType* type = narrow_types_[name] = find_narrow_type(proto.data_type);
  const Tensor tensor = within(fmt::format("initialiser '{}'", name), [&] {
    return type != nullptr ? context_.tensors.read_codes(proto, *type)
                           : context_.tensors.read(proto);
  });
  return values_[name] = context_.builder.constant(tensor);
}

const NarrowType* Scope::narrow_type(std::string_view name) const {
  if (name.empty()) return nullptr;
  if (const auto found = narrow_types_.find(name); found != narrow_types_.end())
    return found->second;
  return outer_ == nullptr || values_.contains(name) ? nullptr : outer_->narrow_type(name);
}

void Scope::refuse_codes(std::string_view name, std::string_view role) const {
  if (const NarrowType* type = narrow_type(name))
    refuse("{} '{}': element type {} is not supported", role, name, type->name);
}

}  // namespace braze::onnx
