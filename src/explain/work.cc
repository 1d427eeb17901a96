#include "explain/work.h"

#include <algorithm>

#include "ir/kernel/estimate.h"
#include "ir/kernel/memory_access.h"

namespace braze::explain {
namespace {

/// How many elements the kernel's accesses of `buffer` visit. Some may be visited twice.
Index elements_visited(const Kernel& kernel, BufferId buffer) {
  Index total;
  std::vector<Access> seen;
  for (const Stage& stage : kernel.stages) {
    for (const Access& access : accesses_of(stage, [&](BufferId id) { return id == buffer; })) {
      if (!add_once(seen, access)) continue;
      Axes moving = stage.all_axes();
      std::erase_if(moving, [&](const Index& axis) {
        const bool is_scattered = access.is_store && stage.is_scatter();
        return !is_scattered && !mentions(access.offset, axis) &&
               !contains(access.gathered_by, axis);
      });
      total = total + product(extents_of(moving));
    }
  }
  return total;
}

}  // namespace

Index bytes_moved(const Program& program, const Launch& launch, const tuning::SymbolValues* sizes) {
  const auto value_of = [&](const Index& e) {
    return sizes != nullptr ? static_cast<double>(tuning::value_at(e, *sizes)) : estimate(e);
  };
  Index bytes;
  for (BufferId buffer = 0; buffer < std::ssize(launch.arguments); ++buffer) {
    const Slot& slot = program.tensors[launch.arguments[buffer]];
    if (slot.kind == Slot::Kind::Band) continue;
    const Index whole = product(slot.shape);
    const Index visited = elements_visited(program.kernels[launch.kernel], buffer);
    const bool is_part = !mentions_variables(visited) && value_of(visited) < value_of(whole);
    bytes = bytes + (is_part ? visited : whole) * size_of(slot.dtype);
  }
  return bytes;
}

double count_operations(const Kernel& kernel, const tuning::SymbolValues& sizes) {
  double operations = 0;
  for (const Stage& stage : kernel.stages) {
    const auto is_arithmetic = [](const Expr& e) {
      return e->kind == ExprKind::Apply || e->kind == ExprKind::Update;
    };
    double count = stage.combiner ? 1 : 0;
    count += static_cast<double>(std::ranges::count_if(subexpressions(stage.value), is_arithmetic));
    // A product counts one multiply-add: ops on its operands run once, as they are packed.
    if (stage.is_contraction()) count = 2;
    for (const Index& axis : stage.all_axes())
      count *= static_cast<double>(tuning::value_at(extent_of(axis), sizes));
    operations += count;
  }
  return operations;
}

}  // namespace braze::explain
