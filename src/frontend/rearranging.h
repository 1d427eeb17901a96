#pragma once

// Rearrangements that file formats define alike, as composites.

#include <utility>
#include <vector>

#include "frontend/composites.h"

namespace braze {

/// One size may be -1, for whatever the others leave.
Value reshape_inferring(const Value& x, Shape shape);
/// Removes those of `axes` whose size is 1. A rank cannot depend on run-time sizes, so a symbolic
/// size has to be one that stays.
Value squeeze_ones(const Value& x, const std::vector<int>& axes);

/// Each row of `indices` subscripts the axes of `x` that follow the `batch` axes that they share.
/// Returns the subscripts, and the shape of what they select.
std::pair<std::vector<Subscript>, Shape> row_subscripts(const Value& x, const Value& indices,
                                                        int64_t batch);

/// Between images `[batch, channels, height, width]` and ones whose channels hold square blocks of
/// their pixels. `channel_first`: the channel varies more slowly than the position in the block.
Value depth_to_space(const Value& x, const Index& side, bool channel_first);
Value space_to_depth(const Value& x, const Index& side, bool channel_first);

}  // namespace braze
