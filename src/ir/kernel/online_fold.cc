#include "ir/kernel/online_fold.h"

#include <algorithm>
#include <limits>

namespace braze {
namespace {

bool is_weight(const Expr& e, const Stage& peak) {
  const Expr distance = softmax_weight(peak.value, result_of(peak))[0];
  const auto is_fixed = [](const Expr& part) {
    return part->kind != ExprKind::Load && std::ranges::none_of(part->indices, mentions_variables);
  };
  return e.is(Op::Exp) &&
         (e[0] == distance ||
          (e[0].is(Op::Fma) && e[0][0] == distance && e[0][1]->kind == ExprKind::Literal &&
           std::ranges::all_of(subexpressions(e[0][2]), is_fixed)));
}

bool reads_any(const Expr& e, const ExprSet& results) {
  return std::ranges::any_of(loads_of(e), [&](const Expr& read) { return results.contains(read); });
}

/// Whether `e` is one of `weights`, perhaps rounded, times factors that read none of them.
bool is_proportional(const Expr& e, const ExprSet& weights) {
  if (e.is(Op::Cast) && is_float(e->dtype)) return is_proportional(e[0], weights);
  if (e.is(Op::Mul)) return is_proportional(e[0], weights) && !reads_any(e[1], weights);
  return weights.contains(e);
}

}  // namespace

std::optional<OnlineFold> find_online_fold(std::span<const Stage> stages, size_t peak,
                                           const Index& axis) {
  if (stages[peak].combiner != Op::Max || !is_float(stages[peak].value->dtype) ||
      !contains(stages[peak].reduced, axis))
    return std::nullopt;
  const auto weight = std::ranges::find_if(
      stages, [&](const Stage& stage) { return is_weight(stage.value, stages[peak]); });
  if (weight == stages.end()) return std::nullopt;

  OnlineFold fold{peak, static_cast<size_t>(weight - stages.begin()), {}};
  ExprSet weights = {result_of(*weight)};
  ExprSet unfinished = {result_of(stages[peak])};
  for (size_t place = peak + 1; place < stages.size(); ++place) {
    const Stage& stage = stages[place];
    if (place == fold.weight || !contains(stage.all_axes(), axis)) continue;
    if (reads_any(stage.value, unfinished)) return std::nullopt;
    if (!reads_any(stage.value, weights)) continue;
    if (!is_proportional(stage.value, weights)) return std::nullopt;
    if (!stage.combiner) {
      weights.insert(result_of(stage));
    } else if (stage.combiner == Op::Add && contains(stage.reduced, axis)) {
      fold.sums.push_back(place);
      unfinished.insert(result_of(stage));
    } else {
      return std::nullopt;
    }
  }
  return fold;
}

Expr softmax_weight(const Expr& score, const Expr& peak) {
  const double lowest = peak->dtype == DType::F64 ? std::numeric_limits<double>::lowest()
                                                  : std::numeric_limits<float>::lowest();
  return in_form(Form::UpToOne, apply(Op::Exp, {score - select(less(peak, lowest), lowest, peak)}));
}

Expr rescaling(const Expr& weight, const Expr& from, const Expr& to) {
  const Expr plain = softmax_weight(from, to);
  return weight[0].is(Op::Fma) ? in_form(weight->form, apply(Op::Exp, {plain[0] * weight[0][1]}))
                               : plain;
}

}  // namespace braze
