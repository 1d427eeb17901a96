// Losses, over scores of shape [batch, classes, ...] and labels of shape [batch, ...].

#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/losses.h"
#include "frontend/ops/reductions.h"
#include "frontend/ops/rounding.h"
#include "frontend/ops/softmax.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

Value loss_of(Call& call, const Value& log_probabilities) {
  if (log_probabilities.rank() < 2)
    refuse("input 0 must have a batch and classes, not {}", to_string(log_probabilities.shape()));
  const auto* ignored = call.find<int64_t>("ignore_index");
  auto [losses, weights] =
      negative_log_likelihood(log_probabilities, call.input(1), 1, call.optional_input(2),
                              ignored != nullptr ? std::optional(*ignored) : std::nullopt);
  const auto reduction = call.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const Value sum = total(losses);
  return reduction == "sum" ? sum : sum / total(weights);
}

Value likelihood_loss(Call& call) {
  return rounded_once(call.input(0), [&](const Value& x) { return loss_of(call, x); });
}

std::vector<Value> softmax_cross_entropy(Call& call) {
  const Value scores = call.input(0);
  const Value log_probabilities = joint_log_softmax(widen(scores), {1});
  return {cast(loss_of(call, log_probabilities), scores.dtype()),
          cast(log_probabilities, scores.dtype())};
}

constexpr Operator kOperators[] = {
    {"NegativeLogLikelihoodLoss", likelihood_loss},
    {"SoftmaxCrossEntropyLoss", softmax_cross_entropy},
};

}  // namespace

std::span<const Operator> loss_operators() { return kOperators; }

}  // namespace braze::onnx
