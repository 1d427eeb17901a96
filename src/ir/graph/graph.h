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

/// What a Setting asks of the runtime.
enum class Setting : uint8_t {
  RunNumber,  ///< How many runs the executable has started before this one.
  Entropy,    ///< Random bits, drawn when the executable was loaded.
  Shares,     ///< 1 if an output updates an input in place, and otherwise 0.
};
constexpr int kSettingCount = 3;

/// One primitive. Its op says which attributes apply. With `p` a position in the result and `x` the
/// first operand:
///
///   Input      If it `defines` symbols, it is an int64 vector in host memory that holds them.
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
///
/// A host op has no elements, unless it is a Result. What it `defines` is visible from that node to
/// the end of its graph, and in the regions there.
///
///   Setting    Defines a symbol that the runtime chooses: the `Setting` with this `number`.
///   SizeOf     x is an int64 vector of fixed length. Defines a symbol for each element.
///   If         Runs `regions[0]` if `indices[0]` is positive, and otherwise `regions[1]`. The
///              operands are the first region's inputs, and then the second's. The region that runs
///              gives the results, and its `sizes` are the values of the symbols.
///   While      Runs `regions[0]`, the body, as long as `indices[0]` is positive. The first symbol
///              counts the steps from 0, and is not visible after the loop. Each other symbol
///              starts as its entry in `indices`, and then takes the body's `sizes`. The operands
///              are the body's inputs. The first `number` of them are carried: after a step, they
///              are the body's first outputs. The results are the last carried values, and then a
///              stack of each other output, with a row for each step.
///   Result     The result with this `number`, of the If or While x.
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
  int number = 0;
  /// The symbols that the node gives values to.
  std::vector<Index> defines = {};
  std::vector<std::shared_ptr<const Graph>> regions = {};
  /// The model's node that this came from, such as "Softmax 'attn.probs'".
  std::string origin = {};
  /// The number of the composite operator that this node is a step of, or 0 for none. The model did
  /// not ask for the roundings between such steps, so a multiply and an add may round once, and a
  /// cast to a half may be left out.
  int within = 0;
};

inline bool has_elements(const Node& node) { return !is_host(node.op) || node.op == Op::Result; }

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
  /// For a model's output: the position of the input whose new value it is, or -1. The compiler
  /// arranges the work so that a caller can pass one buffer for both.
  int updates = -1;
};

/// An assumption about sizes, which holds when `slack` is at least 0. It is checked as soon as its
/// graph has started and its symbols have values.
struct Requirement {
  Index slack;
  std::string message;
};

/// At least 0 exactly when `a == b`.
inline Index equality_slack(const Index& a, const Index& b) { return min(a - b, b - a); }

struct Graph {
  /// Operands come before their users.
  std::vector<Node> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Requirement> requirements;
  /// For a region: the values that it gives to the symbols of its If or While.
  std::vector<Index> sizes = {};

  const Node& operator[](NodeId id) const { return nodes[id]; }
  [[nodiscard]] int size() const { return static_cast<int>(nodes.size()); }
};

/// The first node that is not a view, going from `id` back through its operands.
NodeId skip_views(const Graph& graph, NodeId id);
/// The value of every element of `id`, if it is a view of a constant whose elements are all equal.
std::optional<double> uniform_value(const Graph& graph, NodeId id);

/// The node's dtype and shape, as in "float32[batch, 768]".
std::string type_of(const Node& node);
std::string to_string(const Graph& graph);
/// Throws unless every node has the operands, dtype and shape that its op calls for.
void verify(const Graph& graph);

/// A digest of what `node` computes from its operands. It leaves out the operands themselves, a
/// constant's elements, and regions.
Digest digest_of(const Node& node);

NodeId append(Graph& graph, Node node);
/// Sets `output.updates`. Throws unless the graph has such an input, of the output's dtype.
void declare_update(const Graph& graph, std::string_view input, Port& output);

}  // namespace braze
