#include <algorithm>

#include "lowering/sketch.h"
#include "target/kernel_cost.h"

namespace braze {
namespace {

/// The first subexpression of `e`, searching from the root down, that is `wanted` and can be kept.
std::optional<Expr> find_largest(const Expr& e, const std::function<bool(const Expr&)>& wanted,
                                 ExprSet& seen) {
  if (!seen.insert(e).second) return std::nullopt;
  if (can_keep(e) && wanted(e)) return e;
  for (const Expr& operand : e->operands) {
    if (auto found = find_largest(operand, wanted, seen)) return found;
  }
  return std::nullopt;
}

void keep_all(Sketch& sketch, const StageNames& sweep, const std::string& before,
              const std::function<LoopLevel(const std::string& stage)>& level_in,
              const std::function<bool(const Expr&)>& wanted) {
  for (const std::string& stage : sweep) {
    while (true) {
      ExprSet seen;
      const auto value = find_largest(sketch.scheduled(stage).stage.value, wanted, seen);
      if (!value) break;
      sketch.keep(stage, *value, before, level_in(stage));
    }
  }
}

}  // namespace

void hoist_invariants(Sketch& sketch) {
  const auto outer = [&](const std::string& stage) { return sketch.outer_level(stage); };
  for (const StageNames& sweep : sketch.sweeps()) {
    const Axes inner = sketch.inner_loops(sweep);
    if (inner.empty()) continue;
    // A fault must not be reported for a sweep that has no iterations.
    const bool runs = prove_at_most(1, product(extents_of(inner)));
    keep_all(sketch, sweep, sweep[0], outer, [&](const Expr& e) {
      return total_instructions(e) > 1 && (runs || !may_fault(e)) &&
             std::ranges::none_of(inner, [&](auto& axis) { return mentions(e, axis); });
    });
  }
}

void keep_between_sweeps(Sketch& sketch, int least_cost) {
  const auto innermost = [&](const std::string& stage) { return sketch.innermost_level(stage); };
  const std::vector<StageNames> sweeps = sketch.sweeps();
  const auto is_kept = [&](const Expr& e) {
    return e->kind == ExprKind::Load && sketch.nest().buffers[e->number].storage == Storage::Local;
  };
  for (auto later = sweeps.begin(); later != sweeps.end(); ++later) {
    const Axes inner = sketch.inner_loops(*later);
    for (auto earlier = std::reverse_iterator(later); earlier != sweeps.rend(); ++earlier) {
      if (inner.empty() || !same_axes(sketch.inner_loops(*earlier), inner)) continue;
      std::vector<Expr> values;
      for (const std::string& stage : *earlier)
        values.push_back(sketch.scheduled(stage).stage.value);
      const std::vector<Expr> parts = subexpressions(values);
      const ExprSet computed(parts.begin(), parts.end());
      keep_all(sketch, *later, earlier->front(), innermost, [&](const Expr& e) {
        return computed.contains(e) && total_instructions(e) > least_cost && !is_kept(e) &&
               std::ranges::all_of(inner, [&](auto& axis) { return mentions(e, axis); });
      });
    }
  }
}

}  // namespace braze
