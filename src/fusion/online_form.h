#pragma once

#include <optional>

#include "fusion/draft.h"

namespace braze {

/// Back-to-back products with a softmax over `middle` between them, rewritten to an online fold.
/// Nothing if anything else needs the final weights. `draft` has only reductions and stores.
///
/// Each closer sums `weight * (value * share)`. `share` is a power of two below 1 / (number of
/// keys), so that the sum cannot overflow.
std::optional<Draft> in_online_form(const Draft& draft, const Index& middle, const Target& target);

}  // namespace braze
