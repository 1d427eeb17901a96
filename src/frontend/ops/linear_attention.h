#pragma once

#include <optional>

#include "braze/ops.h"

namespace braze {

/// Every tensor starts with the axes `[steps, batch, heads]`, which may broadcast after the first.
struct LinearAttention {
  /// Then `[queries of the head, key width]`.
  Value query;
  /// Then `[key width]`.
  Value key;
  /// Then `[value width]`.
  Value value;
  /// Then `[key width]` or `[1]`: the logarithm of what the state is multiplied by, before an
  /// update.
  std::optional<Value> decay;
  /// Then `[1]`: the rate of the delta rule, which writes only what the state does not recall.
  std::optional<Value> rate;
};

struct LinearAttended {
  /// `[steps, batch, heads, queries of the head, value width]`
  Value output;
  Value last_state;
  /// The state after each step.
  Value states;
};

/// `state` is `[batch, heads, key width, value width]`.
LinearAttended attend_linearly(const LinearAttention& inputs, const Value& state);

}  // namespace braze
