#pragma once

// Reshapes and block rearrangements, as ONNX and Paddle define them.

#include <optional>
#include <utility>
#include <vector>

#include "braze/ops.h"
#include "ir/index/index.h"

namespace braze {

/// `reshape`, where one size may be -1 and is then inferred from the others.
Value reshape_inferring(const Value& x, Shape shape);

/// What a format says of a 0 in a reshape's target, which copies the size of the input's own axis.
struct ZeroRule {
  /// Whether a 0 copies even if the input has no elements. In Paddle it then stays 0.
  bool copies_when_empty = true;
  /// Whether to assume that no symbolic size in the target is a 0 to copy. That keeps sizes simple,
  /// and a run that breaks the assumption is refused.
  bool expects_no_zero = false;
};
/// `target` with its zeros copied from `x`, including those that only a run can know.
///
/// The formula for such a size would defeat the index algebra. So a target that merely regroups
/// the sizes of `x` stays as it is, and a run in which it has a 0 to copy is refused.
Shape with_zeros_copied(const Value& x, Shape target, const ZeroRule& rule);
/// `reshape_inferring`, to the sizes that the tensor `target` holds. With no `rule`, a 0 is a size.
Value reshape_to_tensor(const Value& x, const Value& target, const std::optional<ZeroRule>& rule);

/// Removes those of `axes` whose size is 1. A rank cannot depend on run-time sizes, so a symbolic
/// axis stays, and a run in which its size is 1 is refused.
Value squeeze_ones(const Value& x, const std::vector<int>& axes);

/// These move square blocks of pixels out of, and into, the channels of `[batch, channels, height,
/// width]`. If `channel_first`, the channel varies more slowly than the position in the block.
Value depth_to_space(const Value& x, const Index& side, bool channel_first);
Value space_to_depth(const Value& x, const Index& side, bool channel_first);

}  // namespace braze
