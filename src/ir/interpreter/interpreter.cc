#include "ir/interpreter/interpreter.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <string>

#include "ir/diagnostics.h"
#include "ir/dtype.h"
#include "ir/interpreter/arithmetic.h"
#include "ir/interpreter/movement.h"
#include "ir/interruption.h"

namespace braze {
namespace {

using reference::Sizes;

/// The sizes that one run's inputs give to the symbols.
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

  int64_t operator()(const Index& e) const {
    return evaluate(e, [&](const Atom& symbol) {
      const auto found = values_.find(symbol.name);
      if (found == values_.end()) refuse("no input gives the size '{}'", symbol.name);
      return found->second;
    });
  }

  Sizes operator()(const Shape& shape) const {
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
  for (const auto& [name, id] : graph.inputs) {
    if (!inputs.contains(name)) refuse("input '{}' is missing", name);
    symbols.bind(graph[id].shape, inputs.at(name).shape());
  }
  for (const auto& [name, id] : graph.inputs) {
    const Node& node = graph[id];
    const Tensor& given = inputs.at(name);
    if (given.dtype() != node.dtype || given.shape().size() != node.shape.size() ||
        given.shape() != symbols(node.shape)) {
      refuse("input '{}': expected {}, got {}[{}]", name, type_of(node), name_of(given.dtype()),
             fmt::join(given.shape(), ", "));
    }
  }
  for (const auto& [slack, message] : graph.requirements) {
    if (symbols(slack) < 0) throw Error(message);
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

Tensor recur(const Node& node, std::span<const Tensor> operands, const Symbols& symbols,
             Floats floats);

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
      if (node.op == Op::Bitcast) return reference::bits_of(operands[0], node.dtype);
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
    case Op::Recur:
      return recur(node, operands, symbols, floats);
    case Op::Input:
      break;
  }
  internal_error("cannot interpret {}", info(node.op).name);
}

constexpr NodeId kUnused = -1;

/// For each node, its last reader among the nodes that `wanted` depends on, or kUnused. A wanted
/// node gets `graph.size()`, so that its value is never freed.
std::vector<NodeId> last_readers(const Graph& graph, std::span<const NodeId> wanted) {
  std::vector<NodeId> last(graph.size(), kUnused);
  for (const NodeId id : wanted) last[id] = graph.size();
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (last[id] == kUnused) continue;
    for (const NodeId operand : graph[id].operands) last[operand] = std::max(last[operand], id);
  }
  return last;
}

/// The values of `wanted`. `inputs` are in the order of `graph.inputs`.
std::vector<Tensor> run_graph(const Graph& graph, std::span<const Tensor> inputs,
                              std::span<const NodeId> wanted, const Symbols& symbols,
                              Floats floats) {
  const std::vector<NodeId> last_reader = last_readers(graph, wanted);
  std::vector<Tensor> values(graph.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i].node] = inputs[i];

  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (last_reader[id] == kUnused || node.op == Op::Input) continue;
    poll_interruption();
    std::vector<Tensor> operands;
    operands.reserve(node.operands.size());
    const bool rounds_operands = jumps(node.op) || (node.op == Op::Cast && !is_float(node.dtype));
    for (const NodeId x : node.operands)
      operands.push_back(rounds_operands ? reference::cast(values[x], graph[x].dtype) : values[x]);
    try {
      values[id] = compute(node, operands, symbols, floats);
    } catch (const Error& error) {
      refuse("{}: {}", node.origin.empty() ? info(node.op).name : node.origin, error.what());
    }
    for (const NodeId operand : node.operands) {
      if (last_reader[operand] == id) values[operand] = {};
    }
  }

  std::vector<Tensor> results;
  for (const NodeId id : wanted) {
    results.push_back(reference::cast(values[id], result_type(graph[id], floats)));
  }
  return results;
}

Tensor recur(const Node& node, std::span<const Tensor> operands, const Symbols& symbols,
             Floats floats) {
  const Graph& body = *node.body;
  const Tensor first = reference::cast(operands[0], result_type(node, floats));
  Tensor result(first.dtype(), first.shape());
  std::ranges::copy(first.bytes(), result.bytes().begin());
  for (int64_t step = 0; step + 1 < result.shape()[0]; ++step) {
    std::vector<Tensor> inputs;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Tensor& whole = i == 0 ? result : operands[i];
      const Sizes shape = symbols(body[body.inputs[i].node].shape);
      inputs.push_back(shape.size() == whole.shape().size() ? whole : reference::row(whole, step));
    }
    const Tensor next = run_graph(body, inputs, {{body.outputs[0].node}}, symbols, floats)[0];
    std::ranges::copy(next.bytes(), result.bytes().begin() + (step + 1) * std::ssize(next.bytes()));
  }
  return result;
}

}  // namespace

std::vector<Tensor> interpret(const Graph& graph, const NamedTensors& inputs,
                              std::span<const NodeId> wanted, Floats floats) {
  const Symbols symbols = bind_inputs(graph, inputs);
  std::vector<Tensor> ordered;
  ordered.reserve(graph.inputs.size());
  for (const Port& input : graph.inputs) ordered.push_back(inputs.at(input.name));
  return run_graph(graph, ordered, wanted, symbols, floats);
}

Tensor evaluate_node(const Node& node, std::span<const Tensor> operands) {
  return compute(node, operands, Symbols(), Floats::Declared);
}

}  // namespace braze
