#pragma once

// A model as kernels: what each computes, before any choice of loops, and the order of launches.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/kernel/expr.h"

namespace braze {

/// Variables, each of which runs over its extent.
using Axes = std::vector<Index>;

bool contains(const Axes& axes, const Index& axis);
bool same_axes(const Axes& a, const Axes& b);
Axes joined(Axes a, const Axes& b);
Shape extents_of(const Axes& axes);

/// `buffer[subscripts] = value` at every point of `axes`; or, with a combiner, `value` folded over
/// `reduced`. Such a fold may be done in any order. A value that is an Update has no combiner, but
/// `reduced` has the axes along which two updates may meet.
struct Stage {
  BufferId buffer;
  std::vector<Index> subscripts;
  Axes axes;
  Axes reduced;
  std::optional<Op> combiner;
  Expr value;
  /// A sum of products of two operands that is worth tiling.
  bool is_contraction = false;
  /// The fold runs in order, and its reader sees each step of it.
  bool is_scan = false;

  [[nodiscard]] bool is_scatter() const { return value->kind == ExprKind::Update; }
  /// The axes that the result has an element for.
  [[nodiscard]] Axes result_axes() const { return is_scan ? all_axes() : axes; }

  [[nodiscard]] Axes all_axes() const { return joined(axes, reduced); }
};

/// Puts `values` into the subscripts and value. An axis gives way to the variables in its value.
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
  /// Of a local only.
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
  /// Parameters first.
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
  /// The graph's node that it holds, or -1.
  NodeId node = -1;
  Tensor constant = {};
  /// Of an input or output: its place among the inputs followed by the outputs.
  int port = -1;
  /// Its axes from the longest stride to the shortest. Empty if it is row-major, as ports are.
  std::vector<int> order = {};
  /// Of a row: it is the one at `row` in the tensor `whole`, and moves on with each step of a loop.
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
  /// One for each parameter.
  std::vector<TensorId> arguments;
  /// The model's nodes that the kernel's fault sites stand for here.
  std::vector<std::string> sites;
  std::vector<std::string> nodes;
  /// If fusion kept notes: by position among the arguments, why the launch that made one is apart.
  std::map<size_t, std::string> reasons = {};
};

struct Program {
  std::vector<Slot> tensors;
  /// No two are alike.
  std::vector<Kernel> kernels;
  std::vector<Launch> launches;
  /// In order, and none within another.
  std::vector<Repetition> repetitions = {};
};

std::string to_string(const Kernel& kernel);
std::string to_string(const Repetition& repetition);
std::string to_string(const Program& program);
/// Throws unless the kernels are as described above, and no launch reads what is not yet written.
void verify(const Program& program);

}  // namespace braze
