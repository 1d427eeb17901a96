#pragma once

// Reverse-mode differentiation. A gradient is more values of the same model, so it has symbolic
// shapes, fuses with the rest, and can be differentiated again. docs/autodiff.md gives the
// conventions at ties and kinks.

#include <vector>

#include "braze/model.h"

namespace braze {

/// The gradient of `y`, which has one element, for `x`: any float value but a constant. It has the
/// type and shape of `x`, and is zero if `y` does not depend on it.
Value grad(const Value& y, const Value& x);
std::vector<Value> grad(const Value& y, const std::vector<Value>& xs);
/// The gradients of the sum of every `ys[i] * seeds[i]`, with the seeds held fixed. A seed has the
/// dtype of its value, and broadcasts to its shape.
std::vector<Value> grad(const std::vector<Value>& ys, const std::vector<Value>& xs,
                        const std::vector<Value>& seeds);

/// The same elements, as something that no gradient passes through.
Value stop_gradient(const Value& x);  // braze.ops

}  // namespace braze
