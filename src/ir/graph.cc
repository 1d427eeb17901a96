#include "ir/graph.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "ir/diagnostics.h"
#include "ir/dtype.h"

namespace braze {
namespace {

std::string attributes_text(const Node& node) {
  std::string text;
  const bool combines = node.op == Op::Reduce || node.op == Op::Scan || node.op == Op::Scatter;
  if (combines && node.combiner != kReplace)
    text += fmt::format(" by {}", info(node.combiner).name);
  if (!node.axes.empty()) text += fmt::format(" axes {}", node.axes);
  if (!node.indices.empty()) text += " " + to_string(node.indices);
  if (node.step != 1) text += fmt::format(" step {}", node.step);
  if (node.op == Op::Constant && node.tensor.size() <= 8) {
    for (int64_t i = 0; i < node.tensor.size(); ++i) {
      text += is_float(node.dtype) ? fmt::format(" {:.9g}", node.tensor.real(i))
                                   : fmt::format(" {}", node.tensor.integer(i));
    }
  }
  return text;
}

bool equal_apart_from(Shape a, Shape b, std::span<const int> axes) {
  if (a.size() != b.size()) return false;
  for (const int axis : axes) a.at(axis) = b.at(axis) = 0;
  return a == b;
}

bool is_valid_elementwise(const Graph& graph, const Node& node) {
  const DType dtype = graph[node.operands.back()].dtype;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const Node& operand = graph[node.operands[i]];
    const DType expected = node.op == Op::Select && i == 0 ? DType::Bool : dtype;
    if (operand.shape != node.shape || operand.dtype != expected) return false;
  }
  if (node.op == Op::Cast) return true;
  return accepts(node.op, dtype) && node.dtype == (is_comparison(node.op) ? DType::Bool : dtype);
}

/// Of a gather or a scatter, whose operands from `first` on are subscripts of that `shape`.
bool has_valid_subscripts(const Graph& graph, const Node& node, size_t first, const Shape& shape) {
  const auto subscripts = std::span(node.operands).subspan(first);
  return node.axes.size() == graph[node.operands[0]].shape.size() &&
         std::ranges::count(node.axes, -1) == std::ssize(subscripts) &&
         std::ranges::all_of(subscripts, [&](NodeId id) {
           return is_integer(graph[id].dtype) && graph[id].shape == shape;
         });
}

bool is_valid_recurrence(const Graph& graph, const Node& node) {
  const Graph& body = *node.body;
  verify(body);
  if (body.inputs.size() != node.operands.size() || body.outputs.size() != 1) return false;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const Node& operand = graph[node.operands[i]];
    const Node& input = body[body.inputs[i].node];
    const auto given = std::span(operand.shape).subspan(takes_rows(graph, node, i) ? 1 : 0);
    if (input.dtype != operand.dtype || !std::ranges::equal(input.shape, given)) return false;
  }
  return graph[node.operands[0]].shape == node.shape && takes_rows(graph, node, 0) &&
         type_of(body[body.outputs[0].node]) == type_of(body[body.inputs[0].node]);
}

bool is_valid(const Graph& graph, const Node& node) {
  if (is_elementwise(node.op)) return is_valid_elementwise(graph, node);
  if (node.op == Op::Constant) {
    return node.dtype == node.tensor.dtype() &&
           node.shape == Shape(node.tensor.shape().begin(), node.tensor.shape().end());
  }
  if (node.op == Op::Sizes) return product(node.shape) == std::ssize(node.indices);
  if (node.operands.empty()) return true;

  const Node& x = graph[node.operands[0]];
  if (x.dtype != node.dtype) return false;
  switch (node.op) {
    case Op::Transpose: {
      Shape shape;
      for (const int axis : node.axes) shape.push_back(x.shape.at(axis));
      return shape == node.shape && shape.size() == x.shape.size();
    }
    case Op::Broadcast:
      return x.shape.size() == node.shape.size();
    case Op::Strided:
      return node.axes.size() == node.shape.size() && node.indices.size() == node.shape.size();
    case Op::Slice:
    case Op::Reduce:
      return equal_apart_from(x.shape, node.shape, node.axes);
    case Op::Concat:
      return std::ranges::all_of(node.operands, [&](NodeId id) {
        return graph[id].dtype == node.dtype && graph[id].shape.size() == node.shape.size();
      });
    case Op::Gather:
      return has_valid_subscripts(graph, node, 1, node.shape);
    case Op::Scatter: {
      const Node& updates = graph[node.operands.at(1)];
      return x.shape == node.shape && updates.dtype == node.dtype &&
             has_valid_subscripts(graph, node, 2, updates.shape);
    }
    case Op::Scan:
      return x.shape == node.shape && node.axes.size() == 1;
    case Op::Recur:
      return node.body && is_valid_recurrence(graph, node);
    case Op::Dot: {
      const Node& b = graph[node.operands[1]];
      return b.dtype == node.dtype && b.shape.size() >= 2 && x.shape.size() == node.shape.size() &&
             b.shape.size() <= x.shape.size() + 1 && b.shape.back() == node.shape.back();
    }
    default:
      return true;
  }
}

}  // namespace

std::vector<Index> symbols_of(const Graph& graph) {
  std::vector<Index> symbols;
  for (const Port& input : graph.inputs) {
    for (const Index& size : graph[input.node].shape) {
      const Atom* atom = as_atom(size);
      if (atom && atom->kind == AtomKind::Symbol && std::ranges::count(symbols, size) == 0) {
        symbols.push_back(size);
      }
    }
  }
  return symbols;
}

NodeId skip_views(const Graph& graph, NodeId id) {
  while (is_view(graph[id].op)) id = graph[id].operands[0];
  return id;
}

std::optional<double> uniform_value(const Graph& graph, NodeId id) {
  const Node& node = graph[skip_views(graph, id)];
  if (node.op != Op::Constant || node.tensor.size() == 0) return std::nullopt;
  const auto bytes = node.tensor.bytes();
  const bool uniform = std::ranges::equal(bytes.subspan(size_of(node.dtype)),
                                          bytes.first(bytes.size() - size_of(node.dtype)));
  return uniform ? std::optional(node.tensor.real(0)) : std::nullopt;
}

bool takes_rows(const Graph& graph, const Node& node, size_t operand) {
  const Graph& body = *node.body;
  return graph[node.operands[operand]].shape.size() > body[body.inputs[operand].node].shape.size();
}

std::string type_of(const Node& node) {
  return fmt::format("{}{}", name_of(node.dtype), to_string(node.shape));
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (const Port& port : graph.inputs)
    text += fmt::format("input '{}' is %{}\n", port.name, port.node);
  for (const Requirement& requirement : graph.requirements) {
    text += fmt::format("require {} >= 0  # {}\n", requirement.slack, requirement.message);
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    text += fmt::format("%{}: {} = {}", id, type_of(node), info(node.op).name);
    for (const NodeId operand : node.operands) text += fmt::format(" %{}", operand);
    text += attributes_text(node) + (node.origin.empty() ? "" : "  # " + node.origin) + "\n";
    if (node.body) text += "{\n" + to_string(*node.body) + "}\n";
  }
  for (const Port& port : graph.outputs)
    text += fmt::format("output '{}' is %{}\n", port.name, port.node);
  return text;
}

void verify(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const int arity = info(node.op).arity;
    const bool wired =
        (arity < 0 ? !node.operands.empty() : arity == std::ssize(node.operands)) &&
        std::ranges::all_of(node.operands, [&](NodeId other) { return other >= 0 && other < id; });
    if (!wired || !is_valid(graph, node)) {
      internal_error("%{}: {} = {} from {} is malformed", id, type_of(node), info(node.op).name,
                     node.origin);
    }
  }
}

}  // namespace braze
