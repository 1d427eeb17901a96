#pragma once

// The graph IR: primitives in SSA form, with symbolic shapes and explicit broadcasts.

#include <memory>
#include <string>
#include <vector>

#include "braze/tensor.h"
#include "ir/index/index.h"
#include "ir/op.h"

namespace braze {

using NodeId = int;

struct Graph;

/// One primitive. Its op says which attributes apply. With `p` a position in the result and `x` the
/// first operand:
///
///   Constant   `tensor`.
///   Sizes      An integer or bool tensor of fixed shape whose elements are `indices`, row-major.
///   Iota       int64, rank 1: p[0].
///   Transpose  Result axis i is axis `axes[i]` of x.
///   Broadcast  x has the same rank; each of its sizes is the result's or 1, perhaps only at
///              run time.
///   Slice      x at p, but at `indices[0] + p[a] * step` on axis a = `axes[0]`.
///   Strided    A step along result axis i is `indices[i]` steps along axis `axes[i]` of x.
///   Concat     Along `axes[0]`.
///   Gather     For each axis d of x, the subscript is p[`axes[d]`]; or, where `axes[d]` is -1,
///              the next subscript operand at p. Those follow x: integers of the result's shape.
///   Scatter    x, with each element of the second operand combined into the one that a Gather of
///              its shape would read. Updates of one element are combined in any order.
///   Scan       Folds `axes[0]` with `combiner`, from its start up to and including p.
///   Sort       x is uint32 or uint64. Each row, along the last axis, becomes the positions of its
///              elements from the least to the greatest. Equal elements keep their order.
///   Reduce     Folds `axes` (sorted) with `combiner` (Add, Mul, Min or Max), leaving size 1.
///   Dot        [batch..., rows..., depth...] by [batch..., depth..., N], summed over the depth. If
///              the depth has several axes, `axes` lists them, as axes of x.
///   Recur      x, with each row after the first replaced, in order, by the output of `body`, which
///              has an input for each operand. At the step that makes row t + 1, an input gets row
///              t of its operand if that has one more axis, as x has, and otherwise all of it.
struct Node {
  Op op;
  DType dtype;
  Shape shape;
  std::vector<NodeId> operands = {};
  std::vector<int> axes = {};
  std::vector<Index> indices = {};
  int64_t step = 1;
  Op combiner = Op::Add;
  Tensor tensor = {};
  /// One step of a Recur. It shares the symbols of the graph around it, and contains no Recur.
  std::shared_ptr<const Graph> body = {};
  /// The model's node that this came from, such as "Softmax 'attn.probs'".
  std::string origin = {};
  /// The number of the composite operator that this node is a step of, or 0 for none. The model did
  /// not ask for the roundings between such steps, so a multiply and an add may round once, and a
  /// cast to a half may be left out.
  int within = 0;
};

/// Whether `a` and `b` are steps of one composite operator.
inline bool are_one_operator(const Node& a, const Node& b) {
  return a.within != 0 && a.within == b.within;
}
/// Whether `node` is a cast that has to round, even where its result stays within a kernel.
inline bool is_explicit_cast(const Node& node) { return node.op == Op::Cast && node.within == 0; }

/// How many axes the Dot `node` contracts.
inline int depth_rank(const Node& node) {
  return node.axes.empty() ? 1 : static_cast<int>(node.axes.size());
}

/// A named input or output.
struct Port {
  std::string name;
  NodeId node;
};

/// An assumption about sizes, checked when a run starts. It holds when `slack` is at least 0.
struct Requirement {
  Index slack;
  std::string message;
};

struct Graph {
  /// Operands come before their users.
  std::vector<Node> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Requirement> requirements;

  const Node& operator[](NodeId id) const { return nodes[id]; }
  [[nodiscard]] int size() const { return static_cast<int>(nodes.size()); }
};

/// The symbols that are some input's dimension, in order of appearance.
std::vector<Index> symbols_of(const Graph& graph);
/// The first node that is not a view, going from `id` back through its operands.
NodeId skip_views(const Graph& graph, NodeId id);
/// The value of every element of `id`, if it is a view of a constant whose elements are all equal.
std::optional<double> uniform_value(const Graph& graph, NodeId id);

/// Whether the Recur `node` gives its body one row of that operand at each step.
bool takes_rows(const Graph& graph, const Node& node, size_t operand);

/// The node's dtype and shape, as in "float32[batch, 768]".
std::string type_of(const Node& node);
std::string to_string(const Graph& graph);
/// Throws unless every node has the operands, dtype and shape that its op calls for.
void verify(const Graph& graph);

NodeId append(Graph& graph, Node node);

}  // namespace braze
