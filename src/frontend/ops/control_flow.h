#pragma once

// Branches and loops, beyond those of `braze/ops.h`. A function that builds a region may use any
// earlier value, but the values that it makes are gone when it returns.

#include <functional>
#include <optional>
#include <vector>

#include "braze/ops.h"
#include "frontend/builder/builder.h"

namespace braze {

/// 1 if the one bool in `condition` is true, and otherwise 0.
Index truth_of(const Value& condition);

/// As `cond`, which takes the first branch if `condition` is positive.
std::vector<Value> branch_on(Builder& builder, const Index& condition, const Branch& if_true,
                             const Branch& if_false);

/// What one step of a loop makes.
struct Iteration {
  /// The next value of each carried tensor. Its sizes may change, but not its dtype or rank.
  std::vector<Value> carried;
  /// The step's row of each stack.
  std::vector<Value> rows = {};
  /// The loop ends after this step unless this is positive.
  Index goes_on = 1;
};

struct LoopBounds {
  /// The most steps that the loop takes.
  std::optional<Index> count = {};
  /// 1, or 0 for a loop that takes no step.
  Index starts = 1;
};

/// Builds a step, given its number and the carried values. It is called again whenever a carried
/// size turns out to vary.
using LoopBody = std::function<Iteration(const Index& step, const std::vector<Value>& carried)>;

/// The last carried values, and then the stacks.
std::vector<Value> loop(Builder& builder, const LoopBounds& bounds,
                        const std::vector<Value>& initial, const LoopBody& body);

/// Builds a step, given the carried values and one row of each sequence.
using Advance =
    std::function<Iteration(const std::vector<Value>& carried, const std::vector<Value>& rows)>;

/// A loop over the first axis of `sequences`, which is `steps` long. The carried values keep their
/// shapes.
std::vector<Value> loop_over(Builder& builder, const Index& steps,
                             const std::vector<Value>& initial, const std::vector<Value>& sequences,
                             const Advance& advance);

/// `x` with `shape`, which is assumed to be its own. Throws if it cannot be.
Value assuming_shape(const Value& x, const Shape& shape);

}  // namespace braze
