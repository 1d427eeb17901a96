#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "braze/model.h"
#include "frontend/onnx/mapped_file.h"
#include "frontend/onnx/node_order.h"
#include "frontend/onnx/operators.h"
#include "frontend/onnx/within.h"

namespace braze {
namespace onnx {
namespace {

/// A later set could change what an operator means without changing how it is written.
constexpr int64_t kNewestOpset = 29;

const Operator* find_operator(const NodeProto& node) {
  const auto find_in = [&](std::span<const Operator> table) {
    const auto found = std::ranges::find(table, node.op_type, &Operator::name);
    return found != table.end() ? &*found : nullptr;
  };
  if (node.domain == "com.microsoft") return find_in(microsoft_operators());
  if (!node.domain.empty()) return nullptr;
  for (auto family : {elementwise_operators, generator_operators, movement_operators,
                      reduction_operators, layer_operators, attention_operators, window_operators,
                      quantization_operators, recurrent_operators, resize_operators,
                      einsum_operators, loss_operators, inverse_operators}) {
    if (const Operator* found = find_in(family())) return found;
  }
  return nullptr;
}

/// Reports every unsupported operator at once, so that one attempt shows how far off a model is.
void check_operators(const GraphProto& graph) {
  std::map<std::string, std::vector<std::string_view>> unsupported;
  for (const NodeProto& node : graph.nodes) {
    if (find_operator(node) != nullptr) continue;
    const std::string_view dot = node.domain.empty() ? "" : ".";
    unsupported[fmt::format("{}{}{}", node.domain, dot, node.op_type)].push_back(name_of(node));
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
  refuse("unsupported operator{}: {}", entries.size() > 1 ? "s" : "", fmt::join(entries, ", "));
}

int64_t checked_opset(const ModelProto& model) {
  if (!model.opset) refuse("the model declares no operator set: it is truncated or damaged");
  if (*model.opset < 1 || *model.opset > kNewestOpset) {
    refuse("operator set {} is not supported: the newest known is {}", *model.opset, kNewestOpset);
  }
  return *model.opset;
}

/// Some exporters give every unknown dimension the same placeholder, without meaning them equal.
bool is_unnamed(std::string_view name) {
  return name.empty() || name == "?" || name == "-1" || name == "None";
}

class Importer {
 public:
  Importer(Builder& builder, const TensorReader& tensors, const DimRanges& ranges)
      : builder_(builder), tensors_(tensors), ranges_(ranges) {}

  void add_model(const ModelProto& model) {
    const GraphProto& graph = model.graph;
    check_operators(graph);
    const int64_t opset = checked_opset(model);
    if (graph.outputs.empty()) refuse("the model has no outputs");
    const std::vector<const NodeProto*> nodes = dependency_order(graph);

    for (const TensorProto& initializer : graph.initializers) {
      initializers_[initializer.name] = &initializer;
    }
    for (const ValueInfoProto& input : graph.inputs) {
      if (initializers_.contains(input.name)) continue;
      within(fmt::format("input '{}'", input.name), [&] { add_input(input); });
    }
    check_ranges_are_used();
    for (const NodeProto* node : nodes) {
      builder_.set_origin(describe(*node));
      within(describe(*node), [&] { add_node(*node, opset); });
    }
    builder_.set_origin({});
    for (const ValueInfoProto& output : graph.outputs) {
      // A function that returns one tensor twice exports so.
      if (std::ranges::count(builder_.graph().outputs, output.name, &Port::name) > 0) continue;
      builder_.output(std::string(output.name), value(output.name));
    }
  }

 private:
  void add_input(const ValueInfoProto& input) {
    if (!input.is_tensor) refuse("only tensors are supported");
    if (!input.shape) refuse("it has no declared shape, and at least its rank must be known");
    Shape shape;
    for (const auto& [size, name] : *input.shape) {
      if (size >= 0) {
        shape.emplace_back(size);
      } else if (is_unnamed(name)) {
        shape.push_back(symbol(fmt::format("{}.{}", input.name, shape.size())));
      } else {
        shape.push_back(symbol(std::string(name)));
      }
    }
    values_.emplace(input.name,
                    builder_.input(std::string(input.name), dtype_of(input.elem_type), shape));
  }

  Dim symbol(const std::string& name) {
    symbols_.insert(name);
    const auto range = ranges_.find(name);
    return Dim::named(name, range == ranges_.end() ? DimRange() : range->second);
  }

  void check_ranges_are_used() const {
    for (const auto& [name, range] : ranges_) {
      if (symbols_.contains(name)) continue;
      if (symbols_.empty()) refuse("there is no dimension '{}': every input size is fixed", name);
      refuse("there is no dimension '{}': the model has '{}'", name, fmt::join(symbols_, "', '"));
    }
  }

  void add_node(const NodeProto& node, int64_t opset) {
    std::vector<std::optional<Value>> inputs;
    inputs.reserve(node.inputs.size());
    for (std::string_view name : node.inputs) {
      inputs.push_back(name.empty() ? std::nullopt : std::optional(value(name)));
    }
    Call call(node, std::move(inputs), opset, builder_, tensors_);
    const auto results = std::visit([&](auto formula) { return std::vector<Value>{formula(call)}; },
                                    find_operator(node)->formula);
    call.check_all_read();
    for (int i = 0; i < call.output_count(); ++i) {
      if (!call.wants_output(i)) continue;
      if (i >= std::ssize(results)) refuse("output {} ('{}') is not supported", i, node.outputs[i]);
      values_.emplace(node.outputs[i], results[i]);
    }
  }

  /// Initialisers are read on first use, so that unused ones cost nothing.
  Value value(std::string_view name) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    const Tensor tensor = within(fmt::format("initialiser '{}'", name),
                                 [&] { return tensors_.read(*initializers_.at(name)); });
    return values_.emplace(name, builder_.constant(tensor)).first->second;
  }

  Builder& builder_;
  const TensorReader& tensors_;
  const DimRanges& ranges_;
  std::set<std::string> symbols_;
  std::unordered_map<std::string_view, const TensorProto*> initializers_;
  std::unordered_map<std::string_view, Value> values_;
};

Model import_model(std::string_view bytes, const TensorReader& tensors, const DimRanges& dims) {
  Model model;
  Importer(Builder::of(model), tensors, dims).add_model(parse_model(bytes));
  return model;
}

}  // namespace
}  // namespace onnx

Model load_onnx(const std::filesystem::path& file, const DimRanges& dims) {
  return onnx::within(file.string(), [&] {
    const onnx::MappedFile mapped(file);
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
