#include "fusion/boundaries.h"

#include <algorithm>
#include <set>

#include "fusion/narrow_products.h"
#include "ir/graph/access.h"
#include "ir/kernel/estimate.h"
#include "ir/limits.h"
#include "target/node_cost.h"

namespace braze {
namespace {

/// Up to this many instructions hide behind the memory traffic of the op that they are broadcast
/// into.
constexpr double kFreeInstructions = 4;
/// A node that loads fewer bytes than this for each element reads only broadcast operands.
constexpr double kNoTraffic = 0.125;
/// These bound the size of one stage's expression and indices.
constexpr double kMostInstructions = 400;
constexpr int kMostDepth = 100;
constexpr int kMostJoins = 5;
/// Each concat within another multiplies the cases that an element may be.
constexpr int kMostSeams = 1;

/// How often each element of a node would be asked for.
struct Demand {
  /// The number of separate passes over the node.
  double passes = 0;
  /// The total, which also counts the repeats that broadcasts cause.
  double evaluations = 0;
};

/// What asking for one element costs, with everything that is recomputed for it.
struct Expense {
  Work work = {};
  int depth = 0;
  int joins = 0;
  int seams = 0;
};

std::set<NodeId> distinct_operands(const Node& node) {
  return {node.operands.begin(), node.operands.end()};
}

/// The node that has to be in memory for sliding windows over `id` to have one stride for each
/// axis.
NodeId stored_under_windows(const Graph& graph, NodeId id) {
  NodeId source = id;
  for (; is_view(graph[source].op); source = graph[source].operands[0]) {
    const Node& view = graph[source];
    if (view.op == Op::Reshape && joins_axes(graph[view.operands[0]].shape, view.shape)) return id;
  }
  return source;
}

/// Whether the view `node` has two axes that move along one axis of its operand.
bool slides(const Node& node) {
  if (node.op != Op::Strided) return false;
  std::set<int> moved;
  for (size_t i = 0; i < node.axes.size(); ++i) {
    if (node.shape[i] != 1 && node.indices[i] != 0 && !moved.insert(node.axes[i]).second)
      return true;
  }
  return false;
}

/// The node that has to be in memory for a product to read its operand `id` with one stride for
/// each axis. Views are skipped, unless a reshape would make their offsets need division, and so is
/// the cast `widening`. Sliding windows are copied unless `reads_windows`.
NodeId stored_operand(const Graph& graph, NodeId id, bool reads_windows, NodeId widening = -1) {
  bool joined = false;
  for (; is_view(graph[id].op) || id == widening; id = graph[id].operands[0]) {
    const Node& view = graph[id];
    if (id == widening) continue;
    if (view.op == Op::Strided)
      return reads_windows ? stored_under_windows(graph, view.operands[0]) : id;
    if (view.op != Op::Reshape && joined) break;
    joined =
        joined || (view.op == Op::Reshape && joins_axes(graph[view.operands[0]].shape, view.shape));
  }
  return id;
}

/// Stores each integer product only once it is scaled, and quantised again if it is to be. Its
/// readers would otherwise each load 32-bit sums, and do that work themselves.
void store_after_scaling(const Graph& graph, std::vector<bool>& required) {
  std::vector<std::set<NodeId>> readers(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const NodeId operand : graph[id].operands) readers[operand].insert(id);
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].op != Op::Dot || graph[id].dtype != DType::I32) continue;
    NodeId last = id;
    for (NodeId at = id; readers[at].size() == 1;) {
      at = *readers[at].begin();
      const Op op = graph[at].op;
      // A sum over blocks reads them within the product's own kernel.
      if (op == Op::Reduce) last = id;
      if (!is_elementwise(op) && op != Op::Reshape && op != Op::Transpose) break;
      if (op == Op::Cast && graph[at].dtype == DType::I32) break;  // The next product widens it.
      if (is_elementwise(op)) last = at;
    }
    required[last] = true;
  }
}

/// Whether a kernel would load `source` to compute `id`, if it recomputed all that it could.
bool is_computed_from(const Graph& graph, NodeId id, NodeId source) {
  std::set<NodeId> seen;
  for (std::vector pending = {id}; !pending.empty();) {
    const NodeId at = pending.back();
    pending.pop_back();
    if (at == source) return true;
    if (at > source && !is_always_a_stage(graph[at].op) && seen.insert(at).second)
      pending.insert(pending.end(), graph[at].operands.begin(), graph[at].operands.end());
  }
  return false;
}

std::vector<bool> required_boundaries(const Graph& graph, const Target& target) {
  std::vector<bool> required(graph.size());
  store_after_scaling(graph, required);
  for (const Port& output : graph.outputs) required[output.node] = true;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (is_always_a_stage(node.op) || node.operands.size() >= kMostParts / 2) required[id] = true;
    for (size_t i = node.number; !node.regions.empty() && i < node.operands.size(); ++i)
      required[node.operands[i]] = true;
    // A scatter can be in place only if it does not read the tensor that it changes.
    if (node.op == Op::Scatter && !is_always_a_stage(graph[node.operands[1]].op) &&
        is_computed_from(graph, node.operands[1], node.operands[0]))
      required[node.operands[1]] = true;
    // Store what windows slide over, or every tap would compute it, and test the borders, again.
    if (!target.is_gpu() && slides(node))
      required[stored_under_windows(graph, node.operands[0])] = true;
    // A select on a product's result joins that product's kernel, which can then skip tiles.
    if (node.op == Op::Select && graph[node.operands[2]].op == Op::Dot && !target.is_gpu())
      required[id] = true;
    if (node.op != Op::Dot) continue;
    const auto widenings = find_widenings(graph, node, target);
    if (!target.is_gpu()) {
      required[stored_operand(graph, node.operands[0], true, widenings ? (*widenings)[0] : -1)] =
          true;
      continue;
    }
    // The filters are copied, so that their channels can be contiguous as those of the windows are.
    const auto narrow = [&](int side) {
      const NodeId id = node.operands[side];
      return (*widenings)[side] == id ? graph[id].operands[0] : id;
    };
    if (widenings && depth_rank(node) > 1 && slides(graph[narrow(0)])) required[narrow(1)] = true;
    // Without tensor cores, cuBLASLt on a copy of the windows beats a kernel that gathers them.
    for (const int side : {0, 1}) {
      required[stored_operand(graph, node.operands[side], widenings.has_value(),
                              widenings ? (*widenings)[side] : -1)] = true;
    }
  }
  return required;
}

/// The nodes that no input affects.
std::vector<bool> find_fixed(const Graph& graph) {
  std::vector<bool> is_fixed;
  is_fixed.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    is_fixed.push_back(node.op != Op::Input && !is_host(node.op) &&
                       std::ranges::all_of(node.operands, [&](NodeId id) { return is_fixed[id]; }));
  }
  return is_fixed;
}

/// About how many tasks of a product each compute its right operand, as they copy it to panels.
double blocks_of_rows(const Graph& graph, const Node& dot) {
  constexpr double kRowsInABlock = 256;
  const Shape& right = graph[dot.operands[1]].shape;
  const auto batch = std::ssize(right) - depth_rank(dot) - 1;
  const Shape rows(dot.shape.begin() + batch, dot.shape.end() - 1);
  return std::max(estimate(product(rows)) / kRowsInABlock, 1.0);
}

std::vector<Demand> count_demand(const Graph& graph, const std::vector<bool>& required,
                                 const std::vector<bool>& is_fixed) {
  std::vector<Demand> demand(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    const Demand own = is_view(node.op) && !required[id] ? demand[id] : Demand{1, 1};
    for (const NodeId operand : distinct_operands(node)) {
      const bool is_table = node.op == Op::Gather && operand == node.operands[0];
      // A run may look up a single row, so it must never decode a whole table of weights.
      if (is_table && is_fixed[operand]) continue;
      const bool selects = is_view(node.op) || is_table;
      const double share =
          selects ? estimate_elements(node) / estimate_elements(graph[operand]) : 1;
      const bool is_packed =
          node.op == Op::Dot && operand == node.operands[1] && !is_fixed[operand];
      const double copies = is_packed ? blocks_of_rows(graph, node) : 1;
      demand[operand].passes += own.passes * std::min(share, 1.0) * copies;
      demand[operand].evaluations += own.evaluations * share * copies;
    }
  }
  return demand;
}

Expense expense_of(const Graph& graph, const Node& node, const std::vector<Expense>& known) {
  Expense expense{.work = {.instructions = static_cast<double>(info(node.op).cost)}};
  for (const NodeId id : distinct_operands(node)) {
    const Expense& operand = known[id];
    expense.work.instructions += operand.work.instructions;
    // A broadcast operand stays in the cache, so each of its elements counts once.
    expense.work.bytes +=
        operand.work.bytes * std::min(estimate_elements(graph[id]) / estimate_elements(node), 1.0);
    expense.depth = std::max(expense.depth, operand.depth + 1);
    expense.joins = std::max(expense.joins, operand.joins);
    expense.seams = std::max(expense.seams, operand.seams);
  }
  if (node.op == Op::Reshape && joins_axes(graph[node.operands[0]].shape, node.shape))
    ++expense.joins;
  if (node.op == Op::Concat && !is_padding(graph, node)) ++expense.seams;
  return expense;
}

bool is_worth_storing(const Node& node, const Expense& expense, const Demand& demand) {
  if (expense.work.instructions > kMostInstructions || expense.depth > kMostDepth ||
      expense.joins > kMostJoins || expense.seams > kMostSeams) {
    return true;
  }
  // A mask that follows from positions is cheaper to compute than to load, however often it is
  // used.
  const bool is_made_in_place =
      expense.work.bytes < kNoTraffic && expense.work.instructions <= 4 * kFreeInstructions;
  if (is_view(node.op) || is_made_in_place) return false;
  const double repeats =
      expense.work.instructions > kFreeInstructions ? demand.evaluations : demand.passes;
  const Work recomputing = {(repeats - 1) * expense.work.instructions,
                            (demand.passes - 1) * expense.work.bytes};
  const Work storing = {.bytes = (1 + demand.passes) * size_of(node.dtype)};
  return cycles_per_element(recomputing) > cycles_per_element(storing);
}

}  // namespace

std::vector<bool> find_boundaries(const Graph& graph, const std::vector<bool>& unfused,
                                  const Target& target) {
  std::vector<bool> boundary = required_boundaries(graph, target);
  const std::vector<bool> is_fixed = find_fixed(graph);
  const std::vector<Demand> demand = count_demand(graph, boundary, is_fixed);
  std::vector<Expense> expenses;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const bool in_memory = node.op == Op::Input || node.op == Op::Constant;
    const Expense expense = expense_of(graph, node, expenses);
    boundary[id] = !in_memory && (boundary[id] || is_worth_storing(node, expense, demand[id]));
    // A table of weights may be packed, so its rows are slow to read, and would split the loops of
    // each of their readers.
    if (node.op == Op::Gather && is_fixed[node.operands[0]] && demand[id].passes > 1 &&
        !target.is_gpu())
      boundary[id] = true;
    if (unfused[id] && (node.operands.empty() ? node.op == Op::Constant : !is_view(node.op)))
      boundary[id] = true;
    const Expense loading = {.work = {.bytes = static_cast<double>(size_of(node.dtype))}};
    expenses.push_back(in_memory || boundary[id] ? loading : expense);
  }
  return boundary;
}

}  // namespace braze
