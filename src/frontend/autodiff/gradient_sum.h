#pragma once

#include <vector>

#include "frontend/autodiff/derivative.h"

namespace braze {

/// The sum of `terms`, of which there is at least one, for a value of `shape`. It is no piece, and
/// has a mask if every term has. Pieces that do not overlap are joined and not added, so the
/// gradient of a split is one concat.
Gradient sum_of(const std::vector<Gradient>& terms, const Shape& shape);

/// A gradient that is no piece, with zeros where its mask is false.
Value masked(const Gradient& gradient);

}  // namespace braze
