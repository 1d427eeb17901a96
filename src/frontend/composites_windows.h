#pragma once

// Sliding windows, and the convolutions that are made of them. A window slides over the last axes
// of a tensor, one for each of its own.

#include <vector>

#include "frontend/composites.h"

namespace braze {

/// Tap `t` of window `w` is the element at `w * stride + t * dilation - before`.
struct WindowAxis {
  /// Taps in a window.
  Index size;
  /// Windows. Importers differ in how they round this, so they give it.
  Index count;
  Index stride = 1;
  Index dilation = 1;
  /// Padding, within which every window must end.
  Index before;
  Index after;
};
using Window = std::vector<WindowAxis>;

/// `[..., *lengths]` as `[..., *sizes, *counts]`, with `fill` for padding.
Value windows(const Value& x, const Window& window, const Operand& fill);
/// The gradient of `windows`: each element of `[..., *lengths]` is the sum of the taps on it.
Value overlap_add(const Value& taps, const Window& window, const Shape& lengths);

/// `[batch, inputs, *lengths]` and `[outputs, inputs / groups, *sizes]` give
/// `[batch, outputs, *counts]`.
Value convolution(const Value& x, const Value& weight, const Window& window, const Index& groups);
/// The gradient of `convolution` for its `x`, given `y`, the gradient for its result.
Value transposed_convolution(const Value& y, const Value& weight, const Window& window,
                             const Index& groups, const Shape& lengths);
/// The gradient of `convolution` for its `weight`, likewise.
Value convolution_weight_gradient(const Value& x, const Value& y, const Window& window,
                                  const Index& groups);

}  // namespace braze
