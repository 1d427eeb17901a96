#pragma once

// A model as kernels: what each computes, before any choice of loops, and the order of launches.

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/kernel/expr.h"
#include "ir/kernel/host_steps.h"

namespace braze {

/// Loop variables, each of which runs over its extent.
using Axes = std::vector<Index>;

bool contains(const Axes& axes, const Index& axis);
bool same_axes(const Axes& a, const Axes& b);
Axes joined(Axes a, const Axes& b);
Shape extents_of(const Axes& axes);

/// The most threads that a run uses. Work may be cut by it, but never so that a result changes.
Index thread_count();

enum class StageKind : uint8_t {
  Plain,        ///< A map, a fold in any order, or a scatter.
  Contraction,  ///< A matrix product: a sum of products of two operands, over any number of axes.
  Scan,         ///< A fold that runs in order, and gives every running result.
  Sort,         ///< Gives the positions along its one reduced axis, in the stable order of `value`.
};

/// Computes `buffer[subscripts] = value` at every point of `axes`. With a combiner, `value` is
/// first folded over `reduced`. A scatter has an Update as its value and no combiner, and its
/// `reduced` lists the axes along which two updates may hit the same element. A sort has no
/// combiner either.
struct Stage {
  BufferId buffer;
  std::vector<Index> subscripts;
  Axes axes;
  Axes reduced;
  std::optional<Op> combiner;
  Expr value;
  StageKind kind = StageKind::Plain;

  [[nodiscard]] bool is_contraction() const { return kind == StageKind::Contraction; }
  [[nodiscard]] bool is_scan() const { return kind == StageKind::Scan; }
  [[nodiscard]] bool is_sort() const { return kind == StageKind::Sort; }
  [[nodiscard]] bool is_scatter() const { return value->kind == ExprKind::Update; }
  /// Whether the stage walks its reduced axes in a way of its own, and so shares no kernel.
  [[nodiscard]] bool has_own_order() const { return is_scan() || is_sort() || is_scatter(); }
  /// The axes that the result has an element for.
  [[nodiscard]] Axes result_axes() const { return is_scan() ? all_axes() : axes; }

  [[nodiscard]] Axes all_axes() const { return joined(axes, reduced); }
};

/// Substitutes `values` in the stage's subscripts and value. Each axis that is replaced gives way
/// to the variables of its replacement: with i = io*4 + ii, the axis i becomes io and ii.
Stage substitute(const Stage& stage, const Substitution& values);
Axes substitute_axes(const Axes& axes, const Substitution& values);
/// `stage` with its subscripts, and every index and guard of its value, passed through `change`.
Stage map_indices(Stage stage, const IndexChange& change);
/// The stage's subscripts, and every index and guard of its value.
std::vector<Index> indices_of(const Stage& stage);
bool reads(const Stage& stage, BufferId buffer);
/// The load of the element that `stage` stores.
inline Expr result_of(const Stage& stage) {
  return load(stage.buffer, stage.value->dtype, stage.subscripts);
}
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
  /// For an Output: an Input that may be the same memory, or -1. The kernel reads that input only
  /// at the offset that it is about to store to.
  BufferId overwrites = -1;
};

/// Whether `id`, one of `buffers`, is an output that overwrites an input, or is such an input.
inline bool may_be_aliased(const std::vector<Buffer>& buffers, BufferId id) {
  return buffers[id].overwrites >= 0 || std::ranges::count(buffers, id, &Buffer::overwrites) > 0;
}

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
  /// For a link of a chain: the symbols that each band gives a value.
  std::vector<Index> sizes = {};
};

/// A tensor in memory.
struct Slot {
  /// A Part has no memory of its own, but lies in that of another tensor. A Band is the part of a
  /// temporary that one task of a chain needs. Its `shape` has room for any task's part.
  enum class Kind : uint8_t { Input, Output, Constant, Temporary, Part, Band };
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
  /// For a Part: it starts `offset` bytes into `whole`. That may depend on the step of a loop.
  TensorId whole = -1;
  Index offset = 0;
  /// For a Band: the offset that kernels give its first element, which depends on the task.
  Index origin = 0;
  /// For an Input: the symbols that its elements are.
  std::vector<Index> defines = {};
  /// For an Output: the Input that the model means it to replace, or -1.
  TensorId updates = -1;
};

inline Index bytes_of(const Slot& slot) { return product(slot.shape) * size_of(slot.dtype); }

/// The launches from `first` up to `end`, which are the chain's *links*, run together as one
/// launch. Each point of `bands` is a task, which runs every link on one band of the tensors. What
/// the links pass to each other so stays in one core's cache. If there is only one task, the
/// threads share each link.
struct Chain {
  Axes bands;
  size_t first;
  size_t end;
  /// The symbols that the bands, the links' sizes and the Band tensors are written in.
  std::vector<Definition> definitions;
};

/// The value of one of a kernel's own symbols in a task of a chain, and a bound for all tasks.
struct BandSize {
  Index value;
  Index most;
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
  /// One for each of `Kernel::sizes`.
  std::vector<BandSize> sizes = {};
  /// How many branches and loops the launch is in.
  int depth = 0;
  /// The length of each loop around it, where that is known before the loop starts.
  std::vector<std::optional<Index>> loops = {};
};

/// An output that is a changed copy of an input, and may be given the input's own memory.
struct PortAlias {
  int output_port;
  int input_port;
};

struct Program {
  std::vector<Slot> tensors;
  /// The distinct kernels. Several launches may share one.
  std::vector<Kernel> kernels;
  std::vector<Launch> launches;
  /// They hold each launch once, in order.
  host::Steps steps;
  /// In the order of their launches. Each lies within one stretch.
  std::vector<Chain> chains = {};
  std::vector<PortAlias> aliases = {};
};

/// The tensor that owns the memory of `id`, and how many bytes into it `id` starts.
std::pair<TensorId, Index> place_of(const std::vector<Slot>& tensors, TensorId id);
inline TensorId owner_of(const Program& program, TensorId id) {
  return place_of(program.tensors, id).first;
}

/// If `kernel` only copies its first parameter to its second, and perhaps lengthens one axis with a
/// number: how many elements of padding it writes. With none, every element keeps its place.
std::optional<Index> padding_of_copy(const Kernel& kernel);

/// The one of `ranges`, which are chains, that holds launch `position`; or null.
template <typename Range>
const Range* range_holding(const std::vector<Range>& ranges, size_t position) {
  const auto found = std::ranges::upper_bound(ranges, position, {}, &Range::end);
  return found != ranges.end() && found->first <= position ? &*found : nullptr;
}

std::string to_string(const Kernel& kernel);
std::string to_string(const Chain& chain);
std::string to_string(const Program& program);
/// Throws unless the kernels are as described above, and no launch reads what is not yet written.
void verify(const Program& program);

}  // namespace braze
