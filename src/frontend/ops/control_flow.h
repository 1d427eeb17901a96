#pragma once

#include <functional>
#include <vector>

#include "frontend/builder/builder.h"

namespace braze {

/// The next state, from the state and one row of each sequence. It may use any other value too.
using Advance = std::function<Value(const Value& state, const std::vector<Value>& rows)>;

/// The states of a loop, along a new first axis: `initial`, and then one for each of `steps`, which
/// is the length of every sequence. `advance` is called once, and may not build a loop itself.
Value recur(const Value& initial, const Index& steps, const std::vector<Value>& sequences,
            const Advance& advance);

// The two halves of `recur`, which autodiff calls separately. A step is first built among the
// model's own nodes, and then copied into the loop's body.

/// A placeholder for any one row of `sequence`: an Input node that is not an input of the model.
Value row_parameter(const Value& sequence);
/// The loop that `step` makes from `operands`: the initial state, and then each sequence.
Value repeat(const std::vector<Value>& operands, const Index& steps, const LoopStep& step);

using Branch = std::function<std::vector<Value>()>;

/// The results of the branch that the one-element `condition` picks. If the condition is unknown at
/// compile time, both branches are computed, and must agree in types and shapes. The branch not
/// taken then reports no fault, but its assumptions about sizes must still hold.
std::vector<Value> choose(const Value& condition, const Branch& if_true, const Branch& if_false);

}  // namespace braze
