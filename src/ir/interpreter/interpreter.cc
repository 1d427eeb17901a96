#include "ir/interpreter/interpreter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <string>

#include "ir/diagnostics.h"
#include "ir/dtype.h"
#include "ir/graph/symbols.h"
#include "ir/interpreter/arithmetic.h"
#include "ir/interpreter/movement.h"
#include "ir/interruption.h"
#include "support/sizes.h"

namespace braze {
namespace {

using reference::Sizes;

/// The values of the symbols that are visible at one point of a run.
class Symbols {
 public:
  /// Binds each symbol that is a whole dimension of `declared`. Every symbol is one, in some input.
  void bind(const Shape& declared, const Sizes& actual) {
    for (size_t axis = 0; axis < declared.size() && axis < actual.size(); ++axis) {
      const Atom* atom = as_atom(declared[axis]);
      if (atom == nullptr || atom->kind != AtomKind::Symbol) continue;
      // A size out of range is clamped, so that `bind_inputs` then finds that the shapes differ.
      values_.emplace(atom->name, std::clamp(actual[axis], atom->interval.min, atom->interval.max));
    }
  }

  /// Throws unless `value` is in the symbol's range.
  void set(const Index& symbol, int64_t value) {
    const Interval range = interval_of(symbol);
    if (value < std::max(range.min, -kLargestComputedSize) ||
        value > std::min(range.max, kLargestComputedSize))
      refuse("{} is out of range for a size", value);
    values_[name_of(symbol)] = value;
  }

  void set(std::span<const Index> symbols, const Sizes& values) {
    for (size_t i = 0; i < symbols.size(); ++i) set(symbols[i], values.at(i));
  }

  void set(std::span<const Index> symbols, const Tensor& values) {
    for (int64_t i = 0; i < std::min(std::ssize(symbols), values.size()); ++i)
      set(symbols[i], values.integer(i));
  }

  /// Checks, and removes from `pending`, the requirements whose symbols all have values.
  void check(std::vector<Requirement>& pending) const {
    std::erase_if(pending, [&](const Requirement& requirement) {
      SymbolNames names;
      add_symbols(requirement.slack, names);
      if (!std::ranges::all_of(names, [&](auto& name) { return values_.contains(name); }))
        return false;
      if ((*this)(requirement.slack) < 0) throw Error(requirement.message);
      return true;
    });
  }

  int64_t operator()(const Index& e) const {
    return evaluate(e, [&](const Atom& symbol) {
      const auto found = values_.find(symbol.name);
      if (found == values_.end()) refuse("no input gives the size '{}'", symbol.name);
      return found->second;
    });
  }

  Sizes operator()(std::span<const Index> shape) const {
    Sizes sizes;
    for (const Index& size : shape) sizes.push_back((*this)(size));
    return sizes;
  }

 private:
  std::map<std::string, int64_t> values_;
};

/// Throws unless the inputs fit, so that no primitive can read out of bounds.
Symbols bind_inputs(const Graph& graph, const NamedTensors& inputs) {
  Symbols symbols;
  for (const auto& [name, id, _] : graph.inputs) {
    if (!inputs.contains(name)) refuse("input '{}' is missing", name);
    symbols.bind(graph[id].shape, inputs.at(name).shape());
    symbols.set(graph[id].defines, inputs.at(name));
  }
  for (const Node& node : graph.nodes) {
    if (node.op == Op::Setting) symbols.set(node.defines[0], 0);
  }
  for (const auto& [name, id, _] : graph.inputs) {
    const Node& node = graph[id];
    const Tensor& given = inputs.at(name);
    if (given.dtype() != node.dtype || given.shape().size() != node.shape.size() ||
        given.shape() != symbols(node.shape)) {
      refuse("input '{}': expected {}, got {}[{}]", name, type_of(node), name_of(given.dtype()),
             fmt::join(given.shape(), ", "));
    }
  }
  return symbols;
}

DType result_type(const Node& node, Floats floats) {
  return floats == Floats::Wide && is_float(node.dtype) ? DType::F64 : node.dtype;
}

Tensor from_integers(DType dtype, const Sizes& shape, const Sizes& elements) {
  Tensor result(dtype, shape);
  for (int64_t i = 0; i < result.size(); ++i) result.set_integer(i, elements[i]);
  return result;
}

Tensor iota(const Sizes& shape) {
  Tensor result(DType::I64, shape);
  const auto elements = result.elements<int64_t>();
  std::iota(elements.begin(), elements.end(), int64_t{0});
  return result;
}

/// The value of one node. Under Floats::Wide, a view or a gather keeps its operand's dtype, so that
/// a large table is not widened for the sake of a few rows.
Tensor compute(const Node& node, std::span<const Tensor> operands, const Symbols& symbols,
               Floats floats) {
  const Sizes shape = symbols(node.shape);
  const auto finish = [&](const Tensor& x) {
    return reference::cast(x, result_type(node, floats));
  };
  switch (node.op) {
    case Op::Constant:
      return node.tensor;
    case Op::Sizes:
      return from_integers(node.dtype, shape, symbols(node.indices));
    case Op::Iota:
      return iota(shape);
    BRAZE_CASES(BRAZE_ELEMENTWISE_OPS)
      if (node.op == Op::Bitcast) return finish(reference::bits_of(operands[0], node.dtype));
      if (node.op != Op::Cast) return finish(reference::elementwise(node.op, operands));
      return is_explicit_cast(node) ? reference::cast(operands[0], node.dtype)
                                    : finish(operands[0]);
    case Op::Reshape:
      return reference::reshape(operands[0], shape);
    case Op::Transpose:
      return reference::transpose(operands[0], node.axes, shape);
    case Op::Broadcast:
      return reference::broadcast(operands[0], shape);
    case Op::Slice:
      return reference::slice(operands[0], node.axes[0], symbols(node.indices[0]), node.step,
                              shape);
    case Op::Strided:
      return reference::strided(operands[0], node.axes, symbols(node.indices), shape);
    case Op::Concat: {
      std::vector<Tensor> parts;
      for (const Tensor& part : operands) parts.push_back(finish(part));
      return reference::concat(parts, node.axes[0], shape);
    }
    case Op::Gather:
      return reference::gather(
          operands[0],
          reference::indexed_places(operands[0].shape(), node.axes, operands.subspan(1), shape),
          shape);
    case Op::Scatter: {
      const Sizes places =
          reference::indexed_places(shape, node.axes, operands.subspan(2), operands[1].shape());
      return finish(reference::scatter(node.combiner, operands[0], places, operands[1]));
    }
    case Op::Scan:
      return finish(reference::scan(node.combiner, operands[0], node.axes[0]));
    case Op::Sort:
      return finish(reference::sorted_places(operands[0]));
    case Op::Reduce:
      return finish(reference::reduce(node.combiner, operands[0], shape));
    case Op::Dot:
      return finish(reference::dot(operands[0], operands[1], depth_rank(node), shape));
    case Op::Input:
    BRAZE_CASES(BRAZE_HOST_OPS)
      break;
  }
  internal_error("cannot interpret {}", info(node.op).name);
}

/// For each node, its last reader among `is_needed`. A wanted node gets `graph.size()`, so that its
/// value is never freed.
std::vector<NodeId> last_readers(const Graph& graph, const std::vector<bool>& is_needed,
                                 std::span<const NodeId> wanted) {
  std::vector<NodeId> last(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!is_needed[id]) continue;
    for (const NodeId operand : graph[id].operands) last[operand] = id;
  }
  for (const NodeId id : wanted) last[id] = graph.size();
  return last;
}

using Tensors = std::vector<Tensor>;

Tensors run_graph(const Graph& graph, std::span<const Tensor> inputs,
                  std::span<const NodeId> wanted, Symbols& symbols, Floats floats);

/// Runs a region of `node`, and gives the symbols that `node` exports their values.
Tensors run_region(const Node& node, const Graph& region, std::span<const Tensor> inputs,
                   Symbols& symbols, Floats floats) {
  std::vector<NodeId> outputs;
  outputs.reserve(region.outputs.size());
  for (const Port& output : region.outputs) outputs.push_back(output.node);
  Symbols inner = symbols;
  Tensors results = run_graph(region, inputs, outputs, inner, floats);
  symbols.set(exported_symbols(node), inner(region.sizes));
  return results;
}

/// The carried values, and then for each stack a vector of all its rows' elements.
Tensors run_loop(const Node& loop, Tensors inputs, Symbols& symbols, Floats floats) {
  const Graph& body = *loop.regions[0];
  symbols.set(exported_symbols(loop), symbols(std::span(loop.indices).subspan(1)));
  std::vector<Tensors> rows(body.outputs.size());
  for (int64_t step = 0; symbols.set(loop.defines[0], step), symbols(loop.indices[0]) > 0; ++step) {
    poll_interruption();
    const Tensors outputs = run_region(loop, body, inputs, symbols, floats);
    std::copy_n(outputs.begin(), loop.number, inputs.begin());
    for (size_t i = loop.number; i < rows.size(); ++i)
      rows[i].push_back(reference::reshape(outputs[i], {outputs[i].size()}));
  }
  inputs.resize(loop.number);
  for (size_t i = loop.number; i < rows.size(); ++i) {
    int64_t size = 0;
    for (const Tensor& row : rows[i]) size += row.size();
    rows[i].emplace_back(result_type(body[body.outputs[i].node], floats), Sizes{0});
    inputs.push_back(reference::concat(rows[i], 0, {size}));
  }
  return inputs;
}

/// The values of a node. Only an If or a While has any number but one.
Tensors run_node(const Node& node, Tensors operands, Symbols& symbols, Floats floats) {
  if (node.op == Op::While) return run_loop(node, std::move(operands), symbols, floats);
  if (node.op == Op::If) {
    const bool holds = symbols(node.indices[0]) > 0;
    const size_t first = holds ? 0 : node.regions[0]->inputs.size();
    const Graph& region = *node.regions[holds ? 0 : 1];
    return run_region(node, region, std::span(operands).subspan(first, region.inputs.size()),
                      symbols, floats);
  }
  try {
    if (node.op != Op::SizeOf) return {compute(node, operands, symbols, floats)};
    symbols.set(node.defines, operands[0]);
    return {};
  } catch (const Error& error) {
    refuse("{}: {}", node.origin.empty() ? info(node.op).name : node.origin, error.what());
  }
}

/// The values of `wanted`. `inputs` are in the order of `graph.inputs`.
Tensors run_graph(const Graph& graph, std::span<const Tensor> inputs,
                  std::span<const NodeId> wanted, Symbols& symbols, Floats floats) {
  const std::vector<bool> is_needed = needed_nodes(graph, wanted);
  const std::vector<NodeId> last_reader = last_readers(graph, is_needed, wanted);
  std::vector<Tensors> values(graph.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i].node] = {inputs[i]};
  std::vector<Requirement> pending = graph.requirements;
  symbols.check(pending);

  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (!is_needed[id] || node.op == Op::Input || node.op == Op::Setting) continue;
    poll_interruption();
    if (node.op == Op::Result) {
      const Tensor& elements = values[node.operands[0]][node.number];
      const Sizes shape = symbols(node.shape);
      if (Tensor(elements.dtype(), shape).size() != elements.size())
        refuse("{}: the rows of a stack differ in size", node.origin);
      values[id] = {reference::reshape(elements, shape)};
      continue;
    }
    Tensors operands;
    operands.reserve(node.operands.size());
    const bool rounds_operands = jumps(node.op) || (node.op == Op::Cast && !is_float(node.dtype));
    for (const NodeId x : node.operands) {
      const Tensor& value = values[x][0];
      operands.push_back(rounds_operands ? reference::cast(value, graph[x].dtype) : value);
    }
    values[id] = run_node(node, std::move(operands), symbols, floats);
    if (!node.defines.empty()) symbols.check(pending);
    for (const NodeId operand : node.operands) {
      if (last_reader[operand] == id) values[operand] = {};
    }
  }

  Tensors results;
  for (const NodeId id : wanted)
    results.push_back(reference::cast(values[id][0], result_type(graph[id], floats)));
  return results;
}

}  // namespace

std::vector<Tensor> interpret(const Graph& graph, const NamedTensors& inputs,
                              std::span<const NodeId> wanted, Floats floats) {
  Symbols symbols = bind_inputs(graph, inputs);
  std::vector<Tensor> ordered;
  ordered.reserve(graph.inputs.size());
  for (const Port& input : graph.inputs) ordered.push_back(inputs.at(input.name));
  return run_graph(graph, ordered, wanted, symbols, floats);
}

Tensor evaluate_node(const Node& node, std::span<const Tensor> operands) {
  return compute(node, operands, Symbols(), Floats::Declared);
}

}  // namespace braze
