#include "frontend/passes/product_operands.h"

#include <algorithm>
#include <numeric>

#include "frontend/builder/contents.h"

namespace braze {
namespace {

/// If `node` surrounds one operand with zeros, that operand's place.
std::optional<size_t> padded_part(const Graph& graph, const Node& node) {
  const auto is_data = [&](NodeId id) { return uniform_value(graph, id) != 0; };
  if (node.op != Op::Concat || std::ranges::count_if(node.operands, is_data) != 1)
    return std::nullopt;
  return std::ranges::find_if(node.operands, is_data) - node.operands.begin();
}

/// Whether `axis` of the strided `view` alone walks all of an axis of its operand.
bool walks_whole_axis(const Graph& graph, const Node& view, int axis) {
  for (int other = 0; other < std::ssize(view.axes); ++other) {
    if (other != axis && view.axes[other] == view.axes[axis] && view.shape[other] != 1)
      return false;
  }
  return view.indices[axis] == 1 &&
         view.shape[axis] == graph[view.operands[0]].shape[view.axes[axis]];
}

}  // namespace

OperandPath::OperandPath(const Graph& graph, NodeId operand) : source(operand) {
  while (true) {
    const Node& node = graph[source];
    const auto part = padded_part(graph, node);
    if (!part && !is_view(node.op)) return;
    is_padded = is_padded || part.has_value();
    steps.insert(steps.begin(), source);
    source = node.operands[part.value_or(0)];
  }
}

NodeId OperandPath::retrace(Graph& graph, NodeWriter& make, NodeId x,
                            std::optional<NodeId> fill) const {
  NodeId replaced = source;
  for (const NodeId step : steps) {
    Node node = graph[step];
    node.dtype = graph[x].dtype;
    for (NodeId& operand : node.operands) {
      const Shape shape = graph[operand].shape;
      operand = operand == replaced ? x
                : fill              ? spread(graph, make, *fill, shape)
                                    : make.filled(node.dtype, shape, 0);
    }
    x = make.add(std::move(node));
    replaced = step;
  }
  return x;
}

NodeId spread(const Graph& graph, NodeWriter& make, NodeId x, const Shape& shape) {
  if (const auto number = uniform_value(graph, x))
    return make.filled(graph[x].dtype, shape, *number);
  return make.derive(Op::Broadcast, shape,
                     {make.reshape(skip_views(graph, x), Shape(shape.size(), 1))});
}

int word_axis(const Graph& graph, const Node& dot) {
  const Node& left = graph[dot.operands[0]];
  const int rank = static_cast<int>(left.shape.size());
  const int channels = rank - depth_rank(dot);
  return left.op == Op::Strided && left.shape[channels] != 1 ? channels : rank - 1;
}

bool can_fill_words(const Graph& graph, const Node& dot, int group) {
  const Node& left = graph[dot.operands[0]];
  const int axis = word_axis(graph, dot);
  if (left.op != Op::Strided) return true;
  // Neighbouring windows would start within each other's words.
  if (depth_rank(dot) > 1 && axis + 1 == std::ssize(left.shape)) return false;
  return left.shape[axis] % group == 0 || walks_whole_axis(graph, left, axis);
}

std::array<NodeId, 2> in_words(Graph& graph, NodeWriter& make, const Node& dot, NodeId left,
                               NodeId right, int group) {
  const int axis = word_axis(graph, dot);
  const int rank = static_cast<int>(graph[right].shape.size());
  const int own_axis = rank - 1 - (static_cast<int>(graph[left].shape.size()) - axis);
  const Index length = ceil_div(graph[right].shape[own_axis], group) * group;
  if (length != graph[right].shape[own_axis]) {
    if (Node windows = graph[left]; windows.op == Op::Strided) {
      windows.operands = {make.extend(windows.operands[0], windows.axes[axis], length)};
      windows.shape[axis] = length;
      left = make.add(std::move(windows));
    } else {
      left = make.extend(left, axis, length);
    }
    Graph values;
    NodeWriter writer(values, "");
    const NodeId longer = writer.extend(append_value(values, graph, right), own_axis, length);
    Node joined = values[longer];
    for (NodeId& part : joined.operands) part = writer.constant(constant_value(values, part));
    right = make.add(fold_node(values, joined).value());
  }

  // The batch, the column, the rest of the depth, and the words.
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.end() - 1 - depth_rank(dot), order.end() - 1, order.end());
  std::erase(order, own_axis);
  order.push_back(own_axis);
  std::vector<int> back(rank);
  for (int i = 0; i < rank; ++i) back[order[i]] = i;
  const Tensor stored = constant_value(graph, make.transpose(right, order));
  return {left, make.transpose(make.constant(stored), back)};
}

}  // namespace braze
