#pragma once

// Convolutions of `[batch, channels, *lengths]`, and their gradients.

#include <optional>

#include "frontend/ops/windows.h"

namespace braze {

/// The sizes of the filters' window. Throws unless `weight` fits `x` in a convolution of `groups`.
Shape filter_sizes(const Value& x, const Value& weight, const Index& groups);
/// As `filter_sizes`, for a transposed convolution.
Shape transposed_filter_sizes(const Value& x, const Value& weight);

/// `[batch, inputs, *lengths]` and `[outputs, inputs / groups, *sizes]` give
/// `[batch, outputs, *counts]`.
Value convolution(const Value& x, const Value& weight, const Window& window, const Index& groups);
/// The gradient of `convolution` for its `x`, given `y`, the gradient for its result. A run in
/// which one of `lengths` is negative is refused.
Value transposed_convolution(const Value& y, const Value& weight, const Window& window,
                             const Index& groups, const Shape& lengths);
/// The gradient of `convolution` for its `weight`, given `x` and `y` as above.
Value convolution_weight_gradient(const Value& x, const Value& y, const Window& window,
                                  const Index& groups);

/// The result `y` of either convolution, plus a bias for each of its channels.
Value with_bias(const Value& y, const std::optional<Value>& bias);

}  // namespace braze
