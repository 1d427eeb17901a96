#pragma once

// Rearrangements that file formats define alike, as composites.

#include <utility>
#include <vector>

#include "braze/ops.h"
#include "ir/index/index.h"

namespace braze {

/// One size may be -1, for whatever the others leave.
Value reshape_inferring(const Value& x, Shape shape);

/// What a format says of a 0 in a reshape's target, which copies the size of the input's own axis.
struct ZeroRule {
  /// Otherwise a 0 means 0 if the input has no elements, as in Paddle.
  bool copies_when_empty = true;
  /// Every run that needs a symbolic 0 copied is refused, for the sake of simpler sizes.
  bool expects_no_zero = false;
};
/// `target` with its zeros copied from `x`, including those that only a run can know.
///
/// The formula for such a size would defeat the index algebra. So a target that merely regroups
/// the sizes of `x` stays as it is, and a run in which it has a 0 to copy is refused.
Shape with_zeros_copied(const Value& x, Shape target, const ZeroRule& rule);

/// Removes those of `axes` whose size is 1. A rank cannot depend on run-time sizes, so a symbolic
/// size has to be one that stays.
Value squeeze_ones(const Value& x, const std::vector<int>& axes);

/// Between images `[batch, channels, height, width]` and ones whose channels hold square blocks of
/// their pixels. `channel_first`: the channel varies more slowly than the position in the block.
Value depth_to_space(const Value& x, const Index& side, bool channel_first);
Value space_to_depth(const Value& x, const Index& side, bool channel_first);

}  // namespace braze
