#pragma once

// Sampling positions that a model computes: affine grids, and deformable convolutions.

#include <optional>

#include "braze/ops.h"
#include "frontend/ops/windows.h"

namespace braze {

/// The points, for `sampled_on_grid`, to which the matrices `[batch, axes, axes + 1]` take the
/// pixels of an image of `lengths`. A lone pixel is at 0.
Value affine_grid(const Value& matrices, const Shape& lengths, bool aligns_corners);

/// A convolution each of whose taps is moved by `offsets`, read by linear interpolation, and
/// multiplied by `mask`. The channels of `x` are cut into `offset_groups`, each with its own:
///
///     offsets: [batch, offset_groups * taps * axes, *counts]
///     mask:    [batch, offset_groups * taps, *counts]
Value deformable_convolution(const Value& x, const Value& weight, const Window& window,
                             const Index& groups, const Value& offsets,
                             const std::optional<Value>& mask, const Index& offset_groups);

}  // namespace braze
