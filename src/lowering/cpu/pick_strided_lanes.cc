#include <algorithm>

#include "ir/kernel/memory_access.h"
#include "lowering/passes.h"

namespace braze {
namespace {

/// The load `e`, whose lanes are `stride` apart, from contiguous vectors that cover its span and no
/// more. Nothing if a condition of its guard is not linear in the lanes.
std::optional<Expr> picked(const Expr& e, int stride) {
  const int lanes = e->lanes;
  const Index across = lane(lanes);
  const int step = std::abs(stride);
  const int span = step * (lanes - 1);
  // From here on the lanes rise through memory, so element j of the span is lane j / step.
  const Substitution rising = {{name_of(across), stride < 0 ? lanes - 1 - across : across}};
  const Index first = substitute(substitute(e->indices[0], rising), {{name_of(across), 0}});

  std::optional<Expr> result;
  for (int part = 0; part < step; ++part) {
    const int start = std::min(part * lanes, span + 1 - lanes);
    ExprNode node = *e;
    node.indices = {first + start + across};
    for (Index& slack : node.guard) {
      slack = substitute(slack, rising);
      const auto slope = coefficient_of(slack, across);
      if (!slope) return std::nullopt;
      // Multiplied by `step`, the condition holds from its first live lane to its last.
      if (*slope != 0) slack = (slack - *slope * across) * step + *slope * (start + across);
    }
    const Expr vector(std::move(node));  // A plain zero if the guard admits none of it.
    ExprNode shuffle{.kind = ExprKind::Shuffle,
                     .dtype = e->dtype,
                     .operands = {result.value_or(vector), vector}};
    for (int i = 0; i < lanes; ++i) {
      const int element = step * (stride < 0 ? lanes - 1 - i : i);
      const bool is_here = element >= start && element < start + lanes;
      shuffle.indices.emplace_back(is_here ? lanes + element - start : i);
    }
    result = Expr(std::move(shuffle));
  }
  return result;
}

}  // namespace

Function pick_strided_lanes(Function function) {
  Rewriter pick([](const Expr& e) {
    if (e->kind != ExprKind::Load || e->lanes == 1 || !e->operands.empty()) return e;
    const int64_t stride =
        coefficient_of(e->indices[0], lane(e->lanes)).value_or(0).constant().value_or(0);
    if (stride == 0 || stride == 1 ||
        std::abs(stride) > std::min<int64_t>(kLongestShuffledStride, e->lanes))
      return e;
    return picked(e, static_cast<int>(stride)).value_or(e);
  });
  function.body = rewrite_values(std::move(function.body), pick);
  return function;
}

}  // namespace braze
