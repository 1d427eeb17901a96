#pragma once

#include "frontend/builder/derivative.h"

namespace braze {

/// The gradient for one float operand of the float primitive `node`, unless that is zero.
std::optional<Gradient> primitive_gradient(const Node& node, const Backward& at, int operand);

}  // namespace braze
