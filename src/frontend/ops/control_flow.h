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

// The two halves of `recur`. A step is built among the model's nodes, and then copied out.

/// An input that no port has, to stand for any one row of `sequence`.
Value row_parameter(const Value& sequence);
/// The loop that `step` makes from `operands`: the initial state, and then each sequence.
Value repeat(const std::vector<Value>& operands, const Index& steps, const LoopStep& step);

using Branch = std::function<std::vector<Value>()>;

/// The results of one branch, by a `condition` of one element. If that is not known yet, both
/// branches are computed, and have to agree in types and shapes. The idle one then reports no
/// fault, but what it assumes of sizes still has to hold.
std::vector<Value> choose(const Value& condition, const Branch& if_true, const Branch& if_false);

}  // namespace braze
