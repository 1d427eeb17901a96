#include "frontend/ops/losses.h"

#include "frontend/ops/indexing.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/rounding.h"

namespace braze {

WeightedLosses negative_log_likelihood(const Value& log_probabilities, const Value& labels,
                                       int axis, const std::optional<Value>& class_weights,
                                       const std::optional<int64_t>& ignored) {
  Builder& builder = Builder::of(log_probabilities);
  const DType dtype = log_probabilities.dtype();
  Shape shape = log_probabilities.shape();
  shape.erase(shape.begin() + normalize_axis(axis, log_probabilities.rank()));
  const Value given = broadcast_to(cast(labels, DType::I64), shape);
  const Value counts =
      ignored ? not_equal(given, *ignored) : builder.integer_scalar(DType::Bool, 1);
  const Value classes = from_front_only(where(counts, given, 0));
  const Value weights = class_weights ? take(cast(*class_weights, dtype), classes, 0)
                                      : filled(log_probabilities, shape, 1);
  const Value chosen =
      squeeze(take_along_axis(log_probabilities, unsqueeze(classes, {axis}), axis), {axis});
  return {where(counts, -chosen * weights, 0), where(counts, weights, 0)};
}

Value soft_cross_entropy(const Value& log_probabilities, const Value& targets, int axis) {
  const Value is_void = equal(targets, 0) & equal(log_probabilities, -kInfinity);
  return 0 - reduce_sum(targets * where(is_void, 0, log_probabilities), {axis});
}

Value binary_cross_entropy(const Value& p, const Value& target) {
  const auto bounded_log = [](const Value& v) {
    const Value is_zero = equal(v, 0);
    return where(is_zero, -100, maximum(log(where(is_zero, 1, v)), -100));
  };
  const Value if_false = (target - 1) * bounded_log(1 - p);
  return if_false - target * bounded_log(p);
}

Value log_loss(const Value& p, const Value& target, double epsilon) {
  const Value if_false = (target - 1) * log(1 - p + epsilon);
  return if_false - target * log(p + epsilon);
}

Value logit_cross_entropy(const Value& x, const Value& target, const std::optional<Value>& weight) {
  return weight ? *weight * softplus(-x) + (1 - target) * x : softplus(x) - target * x;
}

Value kl_divergence(const Value& x, const Value& target, bool target_is_logarithm) {
  if (target_is_logarithm) return exp(target) * (target - x);
  const Value is_zero = less_equal(target, 0);
  return where(is_zero, 0, target * (log(where(is_zero, 1, target)) - x));
}

Value huber_loss(const Value& residual, double delta) {
  return rounded_once(residual, [&](const Value& r) {
    const Value size = abs(r);
    return where(less_equal(size, delta), 0.5 * r * r, delta * (size - 0.5 * delta));
  });
}

}  // namespace braze
