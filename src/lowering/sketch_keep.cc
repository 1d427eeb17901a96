#include <algorithm>

#include "ir/cost.h"
#include "lowering/sketch.h"

namespace braze {
namespace {

/// Keeping costs a store and a load; recomputing up to this many instructions is no worse.
constexpr int kKeepCost = 4;

std::vector<Stages> find_sweeps(const Nest& nest) {
  std::vector<Stages> sweeps;
  Axes axes;
  std::unordered_set<int64_t> unfinished;
  for (const Statement& statement : nest.statements) {
    const Stage& stage = statement.stage;
    const bool waits = std::ranges::any_of(loads_of(stage.value),
                                           [&](auto& e) { return unfinished.contains(e->number); });
    if (sweeps.empty() || waits || !same_axes(axes, stage.all_axes())) {
      sweeps.emplace_back();
      axes = stage.all_axes();
      unfinished.clear();
    }
    sweeps.back().push_back(nest.name_of(statement));
    if (stage.combiner) unfinished.insert(stage.buffer);
  }
  return sweeps;
}

/// The first of the largest subexpressions of `e` that are `wanted`.
std::optional<Expr> find_largest(const Expr& e, const std::function<bool(const Expr&)>& wanted,
                                 ExprSet& seen) {
  if (!seen.insert(e).second) return std::nullopt;
  if (can_keep(e) && wanted(e)) return e;
  for (const Expr& operand : e->operands) {
    if (auto found = find_largest(operand, wanted, seen)) return found;
  }
  return std::nullopt;
}

void keep_all(Sketch& sketch, const Stages& sweep, const std::string& before, int depth,
              const std::function<bool(const Expr&)>& wanted) {
  for (const std::string& stage : sweep) {
    while (true) {
      ExprSet seen;
      const auto value = find_largest(sketch.statement(stage).stage.value, wanted, seen);
      if (!value) break;
      sketch.keep(stage, *value, before, depth);
    }
  }
}

Axes inner_axes(const Sketch& sketch, const Stages& sweep) {
  const Axes axes = sketch.statement(sweep[0]).stage.all_axes();
  return {axes.begin() + std::ssize(sketch.kernel().outer), axes.end()};
}

}  // namespace

std::vector<Stages> keep_values(Sketch& sketch) {
  const int outer = static_cast<int>(sketch.kernel().outer.size());
  const std::vector<Stages> sweeps = find_sweeps(sketch.nest());

  // What a whole sweep has in common is computed ahead of it.
  for (const Stages& sweep : sweeps) {
    const Axes inner = inner_axes(sketch, sweep);
    if (inner.empty()) continue;
    // A fault must not be reported for a sweep that has no iterations.
    const bool runs = prove_at_most(1, product(extents_of(inner)));
    keep_all(sketch, sweep, sweep[0], outer, [&](const Expr& e) {
      return total_cost(e) > 1 && (runs || !may_fault(e)) &&
             std::ranges::none_of(inner, [&](auto& axis) { return mentions(e, axis); });
    });
  }

  // What an earlier sweep computed at the same point is saved there.
  for (auto later = sweeps.begin(); later != sweeps.end(); ++later) {
    const Axes inner = inner_axes(sketch, *later);
    for (auto earlier = std::reverse_iterator(later); earlier != sweeps.rend(); ++earlier) {
      if (inner.empty() || !same_axes(inner_axes(sketch, *earlier), inner)) continue;
      std::vector<Expr> values;
      for (const std::string& stage : *earlier)
        values.push_back(sketch.statement(stage).stage.value);
      const std::vector<Expr> parts = subexpressions(values);
      const ExprSet computed(parts.begin(), parts.end());
      keep_all(sketch, *later, earlier->front(), outer + static_cast<int>(inner.size()),
               [&](const Expr& e) {
                 return computed.contains(e) && total_cost(e) > kKeepCost &&
                        std::ranges::all_of(inner, [&](auto& axis) { return mentions(e, axis); });
               });
    }
  }
  return find_sweeps(sketch.nest());
}

}  // namespace braze
