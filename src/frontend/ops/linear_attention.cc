#include "frontend/ops/linear_attention.h"

#include "frontend/ops/control_flow.h"

namespace braze {

LinearAttended attend_linearly(const LinearAttention& inputs, const Value& state) {
  using Values = std::vector<Value>;
  Values sequences = {inputs.query, inputs.key, inputs.value};
  if (inputs.decay) sequences.push_back(exp(*inputs.decay));
  if (inputs.rate) sequences.push_back(*inputs.rate);
  const auto advance = [&](const Values& carried, const Values& rows) {
    const Value key = unsqueeze(rows[1], {-1});
    const Value kept = inputs.decay ? carried[0] * unsqueeze(rows[3], {-1}) : carried[0];
    Value written = unsqueeze(rows[2], {-2});
    if (inputs.rate)
      written = unsqueeze(rows.back(), {-1}) * (written - reduce_sum(kept * key, {-2}));
    const Value next = kept + key * written;
    return Iteration{{next}, {matmul(rows[0], next), next}};
  };
  const Values results =
      loop_over(Builder::of(state), inputs.query.dim(0), {state}, sequences, advance);
  return {results[1], results[0], results[2]};
}

}  // namespace braze
