#include "ir/kernel/attention.h"

#include <limits>

#include "ir/kernel/estimate.h"

namespace braze {

bool is_attention(const Kernel& kernel) {
  const std::vector<Stage>& stages = kernel.stages;
  return stages.size() > kAttentionStages && stages[kProduct].is_contraction() &&
         stages[kPeak].combiner == Op::Max && stages[kMix].is_contraction();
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

std::optional<Index> find_query_axis(const std::vector<Stage>& stages, const Axes& outer) {
  std::optional<Index> longest;
  for (const Index& axis : outer) {
    if (mentions(stages[kProduct].value[1], axis) || mentions(stages[kMix].value[1], axis))
      continue;
    if (!longest || estimate(extent_of(axis)) >= estimate(extent_of(*longest))) longest = axis;
  }
  return longest;
}

}  // namespace braze
