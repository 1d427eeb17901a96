#pragma once

#include <vector>

#include "frontend/builder/derivative.h"

namespace braze {

/// The sum of one or more `terms`, for a value of `shape`. The sum covers the whole value, and has
/// a mask or a condition only if every term has one. Pieces that do not overlap are joined and not
/// added, so the gradient of a split is one concat.
Gradient sum_of(std::vector<Gradient> terms, const Shape& shape);

/// `value`, with zeros wherever `mask`, if there is one, is false.
Value masked(const Value& value, const std::optional<Value>& mask);

}  // namespace braze
