#include "frontend/ops/softmax.h"

#include "frontend/ops/math.h"
#include "frontend/ops/rounding.h"

namespace braze {
namespace {

Value with_softmax_derivative(const Value& y, const Value& x, const std::vector<int>& axes) {
  return with_derivative(y, {x}, [axes](const Backward& at) {
    return Gradients{at.result * (at.seed - reduce_sum(at.seed * at.result, axes))};
  });
}

}  // namespace

Value softmax(const Value& x, int axis) { return joint_softmax(x, {axis}); }
Value log_softmax(const Value& x, int axis) { return joint_log_softmax(x, {axis}); }

Value joint_softmax(const Value& x, const std::vector<int>& axes) {
  return rounded_once(x, [&](const Value& v) {
    const Value e = exp(v - reduce_max(v, axes));
    return with_softmax_derivative(e * (1 / reduce_sum(e, axes)), v, axes);
  });
}

Value joint_log_softmax(const Value& x, const std::vector<int>& axes) {
  return rounded_once(x, [&](const Value& v) {
    const Value shifted = v - reduce_max(v, axes);
    const Value weight = exp(shifted);
    // The maxima, whose weights are exactly 1, are summed apart, so log1p keeps the small weights.
    const Value ones = floor(weight);
    const Value ties = reduce_sum(ones, axes) - 1;
    const Value y = shifted - log1p(reduce_sum(weight - ones, axes) + ties);
    return with_derivative(y, {v}, [axes](const Backward& at) {
      return Gradients{at.seed - exp(at.result) * reduce_sum(at.seed, axes)};
    });
  });
}

Value masked_softmax(const Value& x, int axis) {
  return rounded_once(x, [&](const Value& v) {
    const Value all_masked = equal(reduce_max(v, {axis}), -kInfinity);
    return with_softmax_derivative(where(all_masked, 0, softmax(v, axis)), v, {axis});
  });
}

}  // namespace braze
