#pragma once

#include "braze/model.h"

namespace braze {

/// `a // b`, step for step as Python, NumPy, PyTorch and Paddle compute it.
Value floor_divide(const Value& a, const Value& b);

}  // namespace braze
