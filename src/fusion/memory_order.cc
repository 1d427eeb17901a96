#include "fusion/memory_order.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/kernel/estimate.h"
#include "ir/kernel/memory_access.h"

namespace braze {

Index offset_in(const Slot& slot, const Position& position) {
  if (slot.order.empty()) return flatten(position, slot.shape);
  Position subscripts;
  Shape shape;
  for (const int axis : slot.order) {
    subscripts.push_back(position[axis]);
    shape.push_back(slot.shape[axis]);
  }
  return flatten(subscripts, shape);
}

std::vector<bool> find_reorderable(const Graph& graph, const Target& target) {
  std::vector<bool> reorderable(graph.size());
  if (target.is_gpu()) return reorderable;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    reorderable[id] = is_elementwise(node.op) || node.op == Op::Concat || node.op == Op::Reduce;
    if (node.op != Op::Dot) continue;
    // A product's left operand stays row-major, which already puts its reduced axis last.
    NodeId left = node.operands[0];
    while (is_view(graph[left].op) && graph[left].op != Op::Transpose)
      left = graph[left].operands[0];
    reorderable[left] = false;
  }
  return reorderable;
}

std::vector<int> order_of_reading(const Stage& stage, const Position& position,
                                  const std::function<bool(TensorId)>& leads) {
  const Axes axes = stage.all_axes();
  std::vector<Access> reads = accesses_of(stage, leads);
  std::erase_if(reads, [](const Access& access) { return access.is_store; });
  if (reads.empty()) return {};
  const Index offset =
      std::ranges::max(reads, {}, [&](auto& read) { return estimate_bytes(read, axes); }).offset;

  // An offset may divide an axis, and so have no one stride along it. Measure the first step
  // instead.
  std::vector<double> steps;
  for (const Index& axis : position) {
    const double step =
        axis == 0 ? 0 : estimate(substitute(offset, {{name_of(axis), 1}})) - estimate(offset);
    steps.push_back(step == 0 ? INFINITY : std::abs(step));
  }
  std::vector<int> order(position.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int axis) { return std::pair(-steps[axis], axis); });
  const auto last = std::ranges::find_if(position.rbegin(), position.rend(),
                                         [](auto& axis) { return axis != 0; });
  const bool changes =
      last != position.rend() && steps[order.back()] == 1 && position[order.back()] != *last;
  return changes ? order : std::vector<int>();
}

}  // namespace braze
