#pragma once

// Kernels that replace an input by its new value, element by element.

#include <map>

#include "fusion/draft.h"

namespace braze {

/// For each output tensor that `draft` can write over the input that it updates: that input. Delays
/// each such store until the draft has read the old value for the last time.
std::map<TensorId, TensorId> overwrite_inputs(Draft& draft, const std::vector<Slot>& tensors,
                                              const Target& target);

}  // namespace braze
