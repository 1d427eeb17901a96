#include "lowering/padding.h"

#include <algorithm>
#include <cmath>

#include "ir/diagnostics.h"
#include "target/tensor_cores.h"

namespace braze {
namespace {

class Padder {
 public:
  Padder(const Nest& nest, const Index& axis, const Guard& is_real)
      : nest_(nest), axis_(axis), is_real_(is_real) {}

  void pad(ScheduledStage& scheduled) const {
    Stage& stage = scheduled.stage;
    if (stage.has_own_order()) refuse("a scan or a scatter cannot be padded");
    stage.value = without_effects(stage.value);
    if (nest_.buffers[stage.buffer].storage != Storage::Local)
      scheduled.guard = joined(scheduled.guard, is_real_);
    // A score of minus infinity has no weight, so the folds of an online softmax need nothing more.
    if (is_score_of_a_key(stage)) stage.value = if_real(stage.value, -INFINITY);
    if (!contains(stage.reduced, axis_)) return;
    if (stage.is_contraction() && stage.value.is(Op::Mul)) {
      const Expr& left = stage.value[0];
      stage.value = (scheduled.relative_to ? left : zeroed(left)) * zeroed(stage.value[1]);
    } else if (!scheduled.is_running && !scheduled.relative_to) {
      stage.value = if_real(stage.value, identity_of(*stage.combiner, stage.value->dtype));
    }
  }

 private:
  [[nodiscard]] Expr if_real(const Expr& value, const ExprOrNumber& otherwise) const {
    return select(holds(is_real_), value, otherwise);
  }

  [[nodiscard]] bool moves_in_a_parameter(const Expr& e) const {
    return e->kind == ExprKind::Load && nest_.buffers[e->number].storage != Storage::Local &&
           mentions(e, axis_);
  }

  /// `value`, such that an extra iteration reads no parameter and reports no fault.
  [[nodiscard]] Expr without_effects(const Expr& value) const {
    return Rewriter([&](const Expr& e) {
      ExprNode node = *e;
      if (moves_in_a_parameter(e)) node.guard = joined(node.guard, is_real_);
      if (e->kind == ExprKind::SafeIndex) node.operands[0] = if_real(e[0], 0);
      if (e->kind == ExprKind::SafeDivisor) node.operands[0] = if_real(e[0], 1);
      return Expr(std::move(node));
    })(value);
  }

  [[nodiscard]] Expr zeroed(const Expr& operand) const {
    return moves_in_a_parameter(narrow_operand(operand)) ? operand : if_real(operand, 0);
  }

  [[nodiscard]] bool is_score_of_a_key(const Stage& stage) const {
    return std::ranges::any_of(nest_.stages, [&](const ScheduledStage& peak) {
      return peak.is_running && contains(peak.stage.reduced, axis_) &&
             reads(peak.stage, stage.buffer);
    });
  }

  const Nest& nest_;
  const Index& axis_;
  const Guard& is_real_;
};

}  // namespace

Guard within_extent(const Index& axis) {
  // Each bound of a minimum is a condition of its own, so that alignment can be seen in it.
  const Atom* atom = as_atom(extent_of(axis));
  Guard guard =
      atom != nullptr && atom->kind == AtomKind::Min ? atom->args : Guard{extent_of(axis)};
  for (Index& bound : guard) bound = bound - 1 - axis;
  return guard;
}

void guard_extra_iterations(Nest& nest, const Index& axis, const Guard& is_real) {
  const Guard guard = simplify_guard(is_real);
  if (guard.empty()) return;
  for (ScheduledStage& scheduled : nest.stages) {
    if (contains(scheduled.stage.all_axes(), axis)) Padder(nest, axis, guard).pad(scheduled);
  }
}

}  // namespace braze
