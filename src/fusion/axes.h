#pragma once

// Changes of axes that leave the set of points, and so every value, as it is.

#include <vector>

#include "ir/kernel/kernel.h"

namespace braze {

/// `axis = high * factor + low`, if `factor` properly divides the extent of `axis`.
std::optional<Substitution> factor_axis(const Index& axis, const Index& factor);

/// Merges any two axes that every index uses only as `high * extent(low) + low`.
void coalesce_axes(std::vector<Stage>& stages);

/// Factors the axes that are divided, so that `f / T` and `f % T` become plain axes; then
/// coalesces.
Stage simplify_axes(Stage stage);

}  // namespace braze
