#pragma once

// An online fold takes a maximum, and sums that depend on it, in one pass. Its stages are
//
//   peak      = max over j of score[j]
//   weight[j] = exp(score[j] - max(peak, lowest))
//   sum       = add over j of weight[j] * (anything that does not depend on the peak)
//
// with any number of sums. Each is proportional to exp(-peak), so it can start before the peak is
// final, and be rescaled as the peak rises.
//
// For tensor cores, the weight is exp((score[j] - max(peak, lowest)) * scale + offset), and a sum
// may round it to a half.

#include <optional>
#include <span>
#include <vector>

#include "ir/kernel/kernel.h"

namespace braze {

/// Positions in a list of stages.
struct OnlineFold {
  size_t peak;
  size_t weight;
  std::vector<size_t> sums;
};

/// Nothing unless the stage at `peak` is such a maximum over `axis`, and every stage that has
/// `axis` and depends on it is a step towards such a sum.
std::optional<OnlineFold> find_online_fold(std::span<const Stage> stages, size_t peak,
                                           const Index& axis);

/// exp(score - peak), but 0 where both are minus infinity. The score must not be above the peak.
Expr softmax_weight(const Expr& score, const Expr& peak);

/// The factor that turns a sum of `weight`s below the peak `from` into one below the peak `to`.
Expr rescaling(const Expr& weight, const Expr& from, const Expr& to);

}  // namespace braze
