#pragma once

// Vector norms, with the gradient that PyTorch gives them where a root has none.

#include <vector>

#include "braze/model.h"

namespace braze {

/// `sum(abs(x)^order)^(1/order)` over `axes`, which stay with size 1. `order` is finite and not 0.
/// The gradient is 0 for an element that is 0, and for every element of a norm that is 0.
Value p_norm(const Value& x, double order, const std::vector<int>& axes);

}  // namespace braze
