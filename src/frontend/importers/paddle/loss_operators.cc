// Losses. Paddle reduces most of them by further operations.

#include "braze/grad.h"
#include "frontend/importers/paddle/operators.h"
#include "frontend/ops/losses.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/reductions.h"
#include "frontend/ops/rounding.h"

namespace braze::paddle {
namespace {

using X = const Value&;

/// The class numbers in operand 1, with the shape that `x` has without `axis`.
Value labels_for(Call& call, X x, int axis) {
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  return reshape(call.fixed_input(1), shape);
}

/// The probabilities, which Paddle passes no gradient through, and the loss.
Values softmax_cross_entropy(Call& call) {
  const Value given = call.input(0);
  const Value x = widen(given);
  const Value labels = with_rank(call.fixed_input(1), x.rank() - 1, x.rank());
  const int axis = call.axis("axis", x.rank());
  const int64_t ignored = call.integer("ignore_index");
  const bool takes_logits = call.flag("use_softmax");
  call.ignore("numeric_stable_mode");  // braze's softmax is always stable.

  const auto loss = [&] {
    if (call.flag("soft_label")) {
      const Value targets = reshape(cast(labels, x.dtype()), x.shape());
      return soft_cross_entropy(takes_logits ? log_softmax(x, axis) : log(x), targets, axis);
    }
    const Value scores = takes_logits ? log_softmax(x, axis) : x;
    const auto [losses, weights] =
        negative_log_likelihood(scores, labels_for(call, x, axis), axis, std::nullopt, ignored);
    // Only the chosen probabilities go through the logarithm, since the others may be 0.
    return unsqueeze(takes_logits ? losses : 0 - log(where(equal(weights, 0), 1, -losses)), {axis});
  };
  return {stop_gradient(takes_logits ? softmax(given, axis) : given), cast(loss(), given.dtype())};
}

/// The loss, and the sum of the weights that counted.
Values likelihood_loss(Call& call) {
  const Value given = with_rank(call.input(0), 2);
  const Value x = widen(given);
  std::optional<Value> class_weights;
  if (call.has_input(2)) class_weights = reshape(call.fixed_input(2), {x.dim(1)});
  auto [loss, weights] = negative_log_likelihood(x, labels_for(call, x, 1), 1, class_weights,
                                                 call.integer("ignore_index"));
  const Value weight = total(weights);
  const auto reduction = call.choice("reduction", {"mean", "sum", "none"});
  if (reduction != "none") loss = total(loss);
  if (reduction == "mean") loss = loss / where(equal(weight, 0), 1, weight);
  return {cast(loss, given.dtype()), cast(weight, given.dtype())};
}

/// A loss of each element, as `formula(call, x, target)`, rounded once.
template <Value (*formula)(Call&, X, X)>
Value of_pairs(Call& call) {
  return rounded_once(call.input(0),
                      [&](X x) { return formula(call, x, cast(call.fixed_input(1), x.dtype())); });
}

Value probability_loss(Call& /*call*/, X p, X target) { return binary_cross_entropy(p, target); }

Value softened_loss(Call& call, X p, X target) { return log_loss(p, target, call.real("epsilon")); }

Value logit_loss(Call& call, X x, X target) {
  // Paddle has already folded the target into the weight of positive examples.
  std::optional<Value> weight;
  if (call.has_input(2)) weight = cast(call.fixed_input(2), x.dtype());
  const Value plain = logit_cross_entropy(x, target, weight);
  const Value counts = not_equal(target, call.integer("ignore_index"));
  Value loss = where(counts, plain, 0);
  return call.flag("normalize") ? loss / maximum(total(cast(counts, x.dtype())), 1e-5) : loss;
}

Value divergence(Call& call, X x, X target) {
  call.choice("reduction", {"none"});
  return kl_divergence(x, target, call.flag("log_target", false));
}

/// The loss and the residual.
Values huber(Call& call) {
  const Value residual = call.input(1) - call.input(0);
  return {huber_loss(residual, call.real("delta")), residual};
}

Value label_smooth(Call& call) {
  const double epsilon = call.real("epsilon");
  return rounded_once(call.input(0), [&](X x) {
    const auto prior = call.optional_input(1);
    const Value spread = prior ? reshape(widen(*prior), {x.dim(-1)})
                               : 1 / cast(size_scalar(x, x.dim(-1)), x.dtype());
    return x * (1 - epsilon) + spread * epsilon;
  });
}

constexpr Operator kOperators[] = {
    {"bce_loss", of_pairs<probability_loss>},
    {"cross_entropy_with_softmax", softmax_cross_entropy},
    {"huber_loss", huber},
    {"kldiv_loss", of_pairs<divergence>},
    {"label_smooth", label_smooth},
    {"log_loss", of_pairs<softened_loss>},
    {"nll_loss", likelihood_loss},
    {"sigmoid_cross_entropy_with_logits", of_pairs<logit_loss>},
};

}  // namespace

std::span<const Operator> loss_operators() { return kOperators; }

}  // namespace braze::paddle
