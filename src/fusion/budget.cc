#include "fusion/budget.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/kernel/estimate.h"
#include "target/kernel_cost.h"

namespace braze {
namespace {

/// Unfusing a kernel stores its intermediates. They may be at most this many times as large as its
/// largest argument.
constexpr double kMostGrowth = 8;

/// Whether the launch avoids storing intermediates far larger than its arguments, as attention or a
/// sum over all pairs does.
bool saves_much_memory(const Program& program, const Launch& launch) {
  double largest = 0;
  for (const TensorId id : launch.arguments)
    largest = std::max(largest, estimate(product(program.tensors[id].shape)));
  return std::ranges::any_of(program.kernels[launch.kernel].stages, [&](const Stage& stage) {
    return estimate_points(stage.is_contraction() ? stage.axes : stage.all_axes()) >
           kMostGrowth * largest;
  });
}

std::vector<bool> kernels_within(const Program& program, int64_t budget) {
  std::vector<int> launches(program.kernels.size());
  std::vector<bool> kept(program.kernels.size());
  for (const Launch& launch : program.launches) {
    if (launches[launch.kernel]++ == 0) kept[launch.kernel] = saves_much_memory(program, launch);
  }
  std::vector<int64_t> sizes;
  std::vector<double> worth;
  for (const Kernel& kernel : program.kernels) {
    double points = 0;
    for (const Stage& stage : kernel.stages) points += estimate_points(stage.all_axes());
    sizes.push_back(code_size(kernel));
    worth.push_back(launches[worth.size()] * points / static_cast<double>(sizes.back()));
  }
  std::vector<int> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int kernel) { return std::pair(-worth[kernel], kernel); });
  for (const int kernel : order) {
    if (kept[kernel] || sizes[kernel] > budget) continue;
    kept[kernel] = true;
    budget -= sizes[kernel];
  }
  return kept;
}

/// Whether a node is computed by a kernel that stays fused (`kept`), by one that does not
/// (`dropped`), or by both.
struct Users {
  bool kept = false;
  bool dropped = false;
  bool is_stored = false;
};

std::vector<Users> users_of_stored_nodes(const Graph& graph, const Program& program,
                                         const std::vector<bool>& kept) {
  std::vector<Users> users(graph.size());
  // The partial results of a split reduction belong to no node. If their kernel is dropped, so is
  // the next launch, which finishes the reduction.
  bool drops_pieces = false;
  for (const Launch& launch : program.launches) {
    // A region is another graph, with a budget of its own.
    if (launch.depth > 0) continue;
    const bool drops = std::exchange(drops_pieces, false) || !kept[launch.kernel];
    for (size_t i = 0; i < launch.arguments.size(); ++i) {
      const Storage use = program.kernels[launch.kernel].buffers[i].storage;
      if (use != Storage::Output && use != Storage::Updated) continue;
      const NodeId id = program.tensors[launch.arguments[i]].node;
      if (id < 0) {
        drops_pieces = drops;
      } else {
        (drops ? users[id].dropped : users[id].kept) = users[id].is_stored = true;
      }
    }
  }
  return users;
}

}  // namespace

int64_t code_size(const Program& program) {
  int64_t size = 0;
  for (const Kernel& kernel : program.kernels) size += code_size(kernel);
  return size;
}

std::vector<bool> nodes_beyond_budget(const Graph& graph, const Program& program, int64_t budget) {
  std::vector<Users> users = users_of_stored_nodes(graph, program, kernels_within(program, budget));
  std::vector<bool> beyond(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Users own = users[id];
    beyond[id] = own.dropped && !(graph[id].op == Op::Constant && (own.kept || own.is_stored));
    for (const NodeId operand : graph[id].operands) {
      if (users[operand].is_stored) continue;
      users[operand].kept |= own.kept;
      users[operand].dropped |= own.dropped;
    }
  }
  return beyond;
}

}  // namespace braze
