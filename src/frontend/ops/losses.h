#pragma once

// Losses for each example. The caller reduces them.

#include <cstdint>
#include <optional>

#include "braze/ops.h"

namespace braze {

struct WeightedLosses {
  Value losses;
  /// The weight that each loss was multiplied by. Both are 0 for an ignored label.
  Value weights;
};

/// Minus the log-probability of each label's class. The classes lie along `axis`, which `labels`
/// lacks. A label that is neither a class nor `ignored` fails the run.
WeightedLosses negative_log_likelihood(const Value& log_probabilities, const Value& labels,
                                       int axis, const std::optional<Value>& class_weights,
                                       const std::optional<int64_t>& ignored);
/// Cross entropy for `targets` that are distributions along `axis`, which stays with size 1. A
/// class whose target is 0 adds nothing, even if its log-probability is -inf.
Value soft_cross_entropy(const Value& log_probabilities, const Value& targets, int axis);

/// The loss of the probability `p`. Each logarithm is at least -100.
Value binary_cross_entropy(const Value& p, const Value& target);
/// As `binary_cross_entropy`, but each logarithm has `epsilon` added inside, and no lower bound.
Value log_loss(const Value& p, const Value& target, double epsilon);
/// The loss of the probability `sigmoid(x)`. A `weight` takes the place of the target as the factor
/// of the positive case.
Value logit_cross_entropy(const Value& x, const Value& target, const std::optional<Value>& weight);
/// The terms of the Kullback-Leibler divergence of the log-probabilities `x` from `target`.
Value kl_divergence(const Value& x, const Value& target, bool target_is_logarithm);
/// Quadratic up to a residual of `delta`, and linear beyond.
Value huber_loss(const Value& residual, double delta);

}  // namespace braze
