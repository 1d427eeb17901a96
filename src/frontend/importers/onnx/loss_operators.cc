// Losses, over scores of shape [batch, classes, ...] and labels of shape [batch, ...].

#include "frontend/composites.h"
#include "frontend/importers/onnx/operators.h"
#include "frontend/rearranging.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

Value loss_of(Call& call, const Value& log_probabilities) {
  const DType dtype = log_probabilities.dtype();
  Shape shape = log_probabilities.shape();
  if (shape.size() < 2) refuse("input 0 must have a batch and classes, not {}", to_string(shape));
  shape.erase(shape.begin() + 1);
  Value labels = broadcast_to(cast(call.input(1), DType::I64), shape);

  const auto* ignored = call.find<int64_t>("ignore_index");
  const Value counts = ignored != nullptr ? not_equal(labels, *ignored)
                                          : call.builder().integer_scalar(DType::Bool, 1);
  labels = from_front_only(where(counts, labels, 0));
  const auto class_weights = call.optional_input(2);
  const Value weights = class_weights ? take(cast(*class_weights, dtype), labels, 0)
                                      : broadcast_to(call.builder().real_scalar(dtype, 1), shape);
  const Value chosen = squeeze(take_along_axis(log_probabilities, unsqueeze(labels, {1}), 1), {1});
  Value losses = where(counts, -chosen * weights, 0);

  const auto reduction = call.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const auto total = [](const Value& x) {
    return reshape(reduce_sum(x, axis_range(0, x.rank())), {});
  };
  const Value sum = total(losses);
  return reduction == "sum" ? sum : sum / total(where(counts, weights, 0));
}

Value negative_log_likelihood(Call& call) {
  return rounded_once(call.input(0), [&](const Value& x) { return loss_of(call, x); });
}

std::vector<Value> softmax_cross_entropy(Call& call) {
  const Value scores = call.input(0);
  const Value log_probabilities = joint_log_softmax(widen(scores), {1});
  return {cast(loss_of(call, log_probabilities), scores.dtype()),
          cast(log_probabilities, scores.dtype())};
}

constexpr Operator kOperators[] = {
    {"NegativeLogLikelihoodLoss", negative_log_likelihood},
    {"SoftmaxCrossEntropyLoss", softmax_cross_entropy},
};

}  // namespace

std::span<const Operator> loss_operators() { return kOperators; }

}  // namespace braze::onnx
