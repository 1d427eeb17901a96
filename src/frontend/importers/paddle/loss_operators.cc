// Losses. Paddle reduces most of them by further operations.

#include "braze/grad.h"
#include "frontend/importers/paddle/operators.h"
#include "frontend/rearranging.h"

namespace braze::paddle {
namespace {

using X = const Value&;

/// The elements of `x` at `labels` along `axis`, and 0 where a label is `ignored`.
Value at_labels(X x, X labels, int axis, int64_t ignored) {
  Shape shape = x.shape();
  shape[axis] = 1;
  const Value column = reshape(cast(labels, DType::I64), shape);
  const Value counts = not_equal(column, ignored);
  return where(counts, take_along_axis(x, from_front_only(where(counts, column, 0)), axis), 0);
}

/// The probabilities, which Paddle passes no gradient through, and the loss.
Values softmax_cross_entropy(Call& call) {
  const Value given = call.input(0);
  const Value x = widen(given);
  const Value labels = with_rank(call.fixed_input(1), x.rank() - 1, x.rank());
  const int axis = call.axis("axis", x.rank());
  const int64_t ignored = call.integer("ignore_index");
  const bool takes_logits = call.flag("use_softmax");
  call.ignore("numeric_stable_mode");  // It always is.

  const auto likelihood = [&] {
    if (call.flag("soft_label")) {
      const Value weights = reshape(cast(labels, x.dtype()), x.shape());
      // A class of no weight adds nothing, even if it is impossible.
      const Value logarithms = takes_logits ? log_softmax(x, axis) : log(x);
      return reduce_sum(
          weights * where(equal(weights, 0) & equal(logarithms, -kInfinity), 0, logarithms),
          {axis});
    }
    if (takes_logits) return at_labels(log_softmax(x, axis), labels, axis, ignored);
    const Value chosen = at_labels(x, labels, axis, ignored);
    return log(where(reshape(equal(cast(labels, DType::I64), ignored), chosen.shape()), 1, chosen));
  };
  return {stop_gradient(takes_logits ? softmax(given, axis) : given),
          cast(0 - likelihood(), given.dtype())};
}

Value total(X x) { return reshape(reduce_sum(x, axis_range(0, x.rank())), {}); }

/// The loss, and the sum of the weights that counted.
Values negative_log_likelihood(Call& call) {
  const Value given = with_rank(call.input(0), 2);
  const Value x = widen(given);
  const Value column =
      call.has_input(2)
          ? append_axes(reshape(cast(call.fixed_input(2), x.dtype()), {x.dim(1)}), x.rank() - 2)
          : call.constant(x.dtype(), 1);
  const auto chosen = [&](X v) {
    return squeeze(
        at_labels(broadcast_to(v, x.shape()), call.input(1), 1, call.integer("ignore_index")), {1});
  };
  const Value weights = chosen(column);
  Value loss = 0 - chosen(x) * weights;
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

Value binary_cross_entropy(Call& /*call*/, X p, X target) {
  const auto bounded_log = [](X v) {
    const Value is_zero = equal(v, 0);
    return where(is_zero, -100, maximum(log(where(is_zero, 1, v)), -100));
  };
  const Value if_false = (target - 1) * bounded_log(1 - p);
  return if_false - target * bounded_log(p);
}

Value logit_cross_entropy(Call& call, X x, X target) {
  // Paddle has already folded the target into the weight of positive examples.
  const Value plain = call.has_input(2)
                          ? cast(call.fixed_input(2), x.dtype()) * softplus(-x) + (1 - target) * x
                          : softplus(x) - target * x;
  const Value counts = not_equal(target, call.integer("ignore_index"));
  Value loss = where(counts, plain, 0);
  return call.flag("normalize") ? loss / maximum(total(cast(counts, x.dtype())), 1e-5) : loss;
}

Value log_loss(Call& call, X p, X target) {
  const double epsilon = call.real("epsilon");
  const Value if_false = (target - 1) * log(1 - p + epsilon);
  return if_false - target * log(p + epsilon);
}

Value divergence(Call& call, X x, X target) {
  call.choice("reduction", {"none"});
  if (call.flag("log_target", false)) return exp(target) * (target - x);
  const Value is_zero = less_equal(target, 0);
  return where(is_zero, 0, target * (log(where(is_zero, 1, target)) - x));
}

/// The loss and the residual.
Values huber_loss(Call& call) {
  const Value residual = call.input(1) - call.input(0);
  const double delta = call.real("delta");
  const auto loss = [&](X r) {
    const Value size = abs(r);
    return where(less_equal(size, delta), 0.5 * r * r, delta * (size - 0.5 * delta));
  };
  return {rounded_once(residual, loss), residual};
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
    {"bce_loss", of_pairs<binary_cross_entropy>},
    {"cross_entropy_with_softmax", softmax_cross_entropy},
    {"huber_loss", huber_loss},
    {"kldiv_loss", of_pairs<divergence>},
    {"label_smooth", label_smooth},
    {"log_loss", of_pairs<log_loss>},
    {"nll_loss", negative_log_likelihood},
    {"sigmoid_cross_entropy_with_logits", of_pairs<logit_cross_entropy>},
};

}  // namespace

std::span<const Operator> loss_operators() { return kOperators; }

}  // namespace braze::paddle
