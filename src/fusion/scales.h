#pragma once

// The layers of a quantised model differ in their scales and zero points. As literals, those would
// give each layer a kernel of its own to compile.

#include "fusion/draft.h"

namespace braze {

/// If `draft` converts between floats and narrow integers: makes its 32-bit factors and addends
/// loads from one new constant, which is added to `tensors`. Its first `kept` stages stay as they
/// are.
void load_scales(Draft& draft, size_t kept, std::vector<Slot>& tensors);

}  // namespace braze
