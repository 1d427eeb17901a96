#pragma once

#include <functional>
#include <vector>

#include "frontend/ops/control_flow.h"

namespace braze {

/// The states of a loop, along a new first axis: `initial`, and then one for each of `steps`.
inline Value recur(const Value& initial, const Index& steps, const std::vector<Value>& sequences,
                   const std::function<Value(const Value&, const std::vector<Value>&)>& advance) {
  const auto results =
      loop_over(Builder::of(initial), steps, {initial}, sequences,
                [&](const std::vector<Value>& state, const std::vector<Value>& rows) {
                  const Value next = assuming_shape(advance(state[0], rows), state[0].shape());
                  return Iteration{{next}, {next}};
                });
  return concat({unsqueeze(initial, {0}), results[1]}, 0);
}

}  // namespace braze
