#pragma once

// Reverse-mode differentiation. A gradient is built from ordinary values of the same model, so it
// has symbolic shapes, fuses with the rest, and can be differentiated again. docs/autodiff.md gives
// the conventions at ties and kinks.

#include <vector>

#include "braze/model.h"

namespace braze {

/// The gradient of `y` with respect to `x`. `y` must have one element, and `x` must be a float
/// value other than a constant. The result has the dtype and shape of `x`, and is zero if `y` does
/// not depend on `x`.
Value grad(const Value& y, const Value& x);
std::vector<Value> grad(const Value& y, const std::vector<Value>& xs);
/// The gradients of the sum of every `ys[i] * seeds[i]`, with the seeds held fixed. A seed has the
/// dtype of its value, and broadcasts to its shape.
std::vector<Value> grad(const std::vector<Value>& ys, const std::vector<Value>& xs,
                        const std::vector<Value>& seeds);

/// A value equal to `x`, through which no gradient passes.
Value stop_gradient(const Value& x);  // braze.ops

}  // namespace braze
