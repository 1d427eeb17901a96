#pragma once

#include "braze/model.h"

namespace braze {

/// Random inputs that `model` is likely to accept, the same on every call.
///
/// Free dimensions get small sizes within their ranges. Floats are standard normal. Integers are 0
/// or 1, which serve as masks and as indices, except that those that reach a divisor are 1 to 3.
NamedTensors sample_inputs(const Model& model);

}  // namespace braze
