#pragma once

// Adding a few primitives to a finished graph, where there is no builder to work out their shapes.

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "ir/graph/graph.h"

namespace braze {

/// The `Node::within` of every node that a pass adds. The model's operators count up from 1.
constexpr int kPassOperator = INT32_MAX / 2;

/// Appends nodes that all come from one node of the model. Each has its first operand's dtype,
/// unless it is given another.
class NodeWriter {
 public:
  NodeWriter(Graph& graph, std::string origin) : graph_(graph), origin_(std::move(origin)) {}

  NodeId add(Node node) {
    node.origin = origin_;
    node.within = kPassOperator;
    return append(graph_, std::move(node));
  }

  NodeId derive(Op op, Shape shape, std::vector<NodeId> operands, std::vector<int> axes = {}) {
    const DType dtype = graph_[operands[0]].dtype;
    return add({op, dtype, std::move(shape), std::move(operands), std::move(axes)});
  }

  NodeId elementwise(Op op, DType dtype, std::vector<NodeId> operands) {
    Shape shape = graph_[operands[0]].shape;
    return add({op, dtype, std::move(shape), std::move(operands)});
  }

  NodeId reshape(NodeId x, Shape shape) { return derive(Op::Reshape, std::move(shape), {x}); }

  NodeId strided(NodeId x, Shape shape, std::vector<int> axes, std::vector<Index> steps) {
    return add(
        {Op::Strided, graph_[x].dtype, std::move(shape), {x}, std::move(axes), std::move(steps)});
  }

  NodeId transpose(NodeId x, const std::vector<int>& order) {
    Shape shape;
    for (const int axis : order) shape.push_back(graph_[x].shape[axis]);
    return derive(Op::Transpose, std::move(shape), {x}, order);
  }

  NodeId cast(NodeId x, DType dtype) {
    return graph_[x].dtype == dtype ? x : elementwise(Op::Cast, dtype, {x});
  }

  /// An op whose result has its operands' dtype.
  NodeId binary(Op op, NodeId a, NodeId b) { return elementwise(op, graph_[a].dtype, {a, b}); }

  NodeId filled(DType dtype, Shape shape, double value) {
    Tensor number(dtype, std::vector<int64_t>(shape.size(), 1));
    number.set_real(0, value);
    return derive(Op::Broadcast, std::move(shape), {constant(number)});
  }

  /// Pads `axis` with zeros at its end, until it is at least `length` long.
  NodeId extend(NodeId x, int axis, const Index& length) {
    Shape shape = graph_[x].shape;
    const Index given = shape[axis];
    if (prove_at_most(length, given)) return x;
    shape[axis] = max(length - given, 0);
    const NodeId zeros = filled(graph_[x].dtype, shape, 0);
    shape[axis] = given + shape[axis];
    return derive(Op::Concat, shape, {x, zeros}, {axis});
  }

  /// Leaves each of `axes` with size 1.
  NodeId reduce(Op combiner, NodeId x, std::vector<int> axes) {
    Node node{Op::Reduce, graph_[x].dtype, graph_[x].shape, {x}, std::move(axes)};
    node.combiner = combiner;
    for (const int axis : node.axes) node.shape[axis] = 1;
    return add(std::move(node));
  }

  NodeId constant(const Tensor& tensor) {
    return add({.op = Op::Constant,
                .dtype = tensor.dtype(),
                .shape = Shape(tensor.shape().begin(), tensor.shape().end()),
                .tensor = tensor});
  }

 private:
  Graph& graph_;
  std::string origin_;
};

}  // namespace braze
