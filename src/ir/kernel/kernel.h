#pragma once

// A model as kernels: what each computes, before any choice of loops, and the order of launches.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/kernel/expr.h"

namespace braze {

/// Loop variables, each of which runs over its extent.
using Axes = std::vector<Index>;

bool contains(const Axes& axes, const Index& axis);
bool same_axes(const Axes& a, const Axes& b);
Axes joined(Axes a, const Axes& b);
Shape extents_of(const Axes& axes);

/// Computes `buffer[subscripts] = value` at every point of `axes`. With a combiner, `value` is
/// first folded over `reduced`, in any order. A scatter has an Update as its value and no combiner,
/// and its `reduced` lists the axes along which two updates may hit the same element.
struct Stage {
  BufferId buffer;
  std::vector<Index> subscripts;
  Axes axes;
  Axes reduced;
  std::optional<Op> combiner;
  Expr value;
  /// Whether this is a matrix product: a sum of products of two operands that is worth tiling.
  bool is_contraction = false;
  /// Whether the fold runs in order and gives every running result, and not only the last.
  bool is_scan = false;

  [[nodiscard]] bool is_scatter() const { return value->kind == ExprKind::Update; }
  /// The axes that the result has an element for.
  [[nodiscard]] Axes result_axes() const { return is_scan ? all_axes() : axes; }

  [[nodiscard]] Axes all_axes() const { return joined(axes, reduced); }
};

/// Substitutes `values` in the stage's subscripts and value. Each axis that is replaced gives way
/// to the variables of its replacement: with i = io*4 + ii, the axis i becomes io and ii.
Stage substitute(const Stage& stage, const Substitution& values);
Axes substitute_axes(const Axes& axes, const Substitution& values);
/// `stage` with its subscripts, and every index and guard of its value, passed through `change`.
Stage map_indices(Stage stage, const std::function<Index(const Index&)>& change);
bool reads(const Stage& stage, BufferId buffer);
/// The loads in `value`.
std::vector<Expr> loads_of(const Expr& value);

enum class Storage : uint8_t {
  Input,     ///< Read only. Like every parameter, it has one subscript: an offset.
  Constant,  ///< An input that is known at compile time, so that a schedule may lay it out anew.
  Output,    ///< Written once, and never read.
  Updated,   ///< Written by an earlier kernel, and changed in place by a scatter.
  Local,     ///< Private to the kernel, with a subscript for each axis of the stage that fills it.
};

struct Buffer {
  std::string name;
  DType dtype;
  Storage storage;
  /// The shape of a local. It is empty for a parameter, which is addressed by a flat offset.
  Shape shape = {};
};

/// One launch's work. Every stage has all of the `outer` axes, first, and reads a local only at its
/// own values of the local's axes, so different points of `outer` are independent. A softmax is
///
///   l0[i]       = max over j of in0[i*N + j]
///   l1[i]       = add over j of exp(in0[i*N + j] - l0[i])
///   out0[i*N+j] = exp(in0[i*N + j] - l0[i]) * (1 / l1[i])
struct Kernel {
  std::string name;
  /// The parameters, and then the locals.
  std::vector<Buffer> buffers;
  Axes outer;
  /// Producers come first, and stages that can share loops are neighbours.
  std::vector<Stage> stages;
};

using TensorId = int;

/// A tensor in memory.
struct Slot {
  enum class Kind : uint8_t { Input, Output, Constant, Temporary, Row };
  Kind kind;
  DType dtype;
  Shape shape;
  /// The graph node whose value the tensor holds, or -1.
  NodeId node = -1;
  Tensor constant = {};
  /// For an Input or Output: its position in the list of the inputs followed by the outputs.
  int port = -1;
  /// The axes, from the longest stride to the shortest. Empty means row-major, as every port is.
  std::vector<int> order = {};
  /// For a Row: the tensor is `whole[row]`, where `row` depends on the step of a repetition.
  TensorId whole = -1;
  Index row = 0;
};

/// The launches from `first` up to `end` run once for each value of the variable `step`.
struct Repetition {
  Index step;
  size_t first;
  size_t end;
};

struct Launch {
  int kernel;
  /// A tensor for each of the kernel's parameters.
  std::vector<TensorId> arguments;
  /// For each of the kernel's fault sites, the model's node to blame in this launch.
  std::vector<std::string> sites;
  /// The model's nodes that this launch computes.
  std::vector<std::string> nodes;
  /// By position in `arguments`: why the launch that produces that tensor was not fused with this
  /// one. It is filled only if fusion was asked to record its decisions.
  std::map<size_t, std::string> reasons = {};
};

struct Program {
  std::vector<Slot> tensors;
  /// The distinct kernels. Several launches may share one.
  std::vector<Kernel> kernels;
  std::vector<Launch> launches;
  /// In the order of their launches. They do not nest.
  std::vector<Repetition> repetitions = {};
};

std::string to_string(const Kernel& kernel);
std::string to_string(const Repetition& repetition);
std::string to_string(const Program& program);
/// Throws unless the kernels are as described above, and no launch reads what is not yet written.
void verify(const Program& program);

}  // namespace braze
