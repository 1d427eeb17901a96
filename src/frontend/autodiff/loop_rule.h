#pragma once

#include <vector>

#include "frontend/autodiff/derivative.h"

namespace braze {

/// A loop's step, as nodes of the model around it.
struct LoopStep {
  /// What stands for the state, and then for a row of each sequence.
  std::vector<NodeId> parameters;
  NodeId next;
};

/// `states`, which `step` makes from `operands`: the initial state, and then each sequence.
///
/// Its gradient is a second loop, backwards, that carries only the gradient for the state. The
/// others then come from every step at once, so that a weight's is one large product.
Value with_loop_derivative(const Value& states, std::vector<Value> operands, const LoopStep& step);

}  // namespace braze
