#include "frontend/ops/attention.h"

#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "frontend/ops/softmax.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

/// Multiplies each head of `a` by the head of `b` that its group shares, without copying `b`.
Value grouped_dot(const Value& a, const Value& b) {
  const Index heads = a.dim(1);
  if (heads == b.dim(1)) return dot(a, b);
  if (b.dim(1) != 0 && divide_exactly(heads, b.dim(1)))
    return reshape_axes(dot(grouped(a, 1, b.dim(1)), b), 1, 3, {heads});
  // Fusion cannot tell that `groups * (heads / groups)` is `heads`, so the scores must not be
  // reshaped between the two. The repeated `b` is still only a view.
  const Shape repeated = {b.dim(0), b.dim(1), exact_quotient(a, heads, b.dim(1)), b.dim(2),
                          b.dim(3)};
  return dot(a, reshape_axes(broadcast_to(unsqueeze(b, {2}), repeated), 1, 3, {heads}));
}

/// Sums the heads within each group, which leaves `groups` heads.
Value sum_over_groups(const Value& x, const Index& groups) {
  return x.dim(1) == groups ? x : squeeze(reduce_sum(grouped(x, 1, groups), {2}), {2});
}

Value scale_of(const Value& query, const AttentionOptions& options) {
  if (options.scale) return cast(*options.scale, query.dtype());
  return rsqrt(cast(size_scalar(query, query.dim(3)), query.dtype()));
}

Value with_mask(const Value& scores, const Value& mask) {
  const Value whole = broadcast_to(mask, scores.shape());
  if (mask.dtype() == DType::Bool) return where(whole, scores, -kInfinity);
  return scores + cast(whole, scores.dtype());
}

/// Hides the keys that are padding, in the future, or outside the window.
Value with_position_limits(Value scores, const AttentionOptions& options) {
  const auto keep_only = [&](const Value& visible) { scores = where(visible, scores, -kInfinity); };
  const Value key = positions(scores, 3);
  Value query = positions(scores, 2);
  if (options.past_length != 0) query = query + size_scalar(scores, options.past_length);
  if (options.key_lengths) {
    const Value lengths = append_axes(*options.key_lengths, 3);
    keep_only(less(key, lengths));
    query = query + (lengths - size_scalar(scores, scores.dim(2)));
  }
  if (options.is_causal) keep_only(less_equal(key, query));
  if (options.left_window >= 0) keep_only(less_equal(query - key, options.left_window));
  if (options.right_window >= 0) keep_only(less_equal(key - query, options.right_window));
  return scores;
}

Value with_factors(const Value& x, const AttentionOptions& options) {
  return options.weight_factors ? x * cast(*options.weight_factors, x.dtype()) : x;
}

/// The float32 `x` as a factor of `other`. If that is a half, tensor cores may round `x` to it too.
Value beside(const Value& x, const Value& other) {
  return is_half(other.dtype()) && x.dtype() == DType::F32 ? widen(narrow(x, other.dtype())) : x;
}

struct Scores {
  Value products;
  Value capped;
  Value masked;
};

Scores scores_of(const Value& query, const Value& key, const AttentionOptions& options) {
  const Value wide = widen(query);
  const Value sums = grouped_dot(wide, swap_axes(widen(key), 2, 3));
  const Value products = sums * scale_of(wide, options);
  const double cap = options.soft_cap;
  const Value capped = cap > 0 ? tanh(products / cap) * cap : products;
  return {products, capped,
          with_position_limits(options.mask ? with_mask(capped, *options.mask) : capped, options)};
}

}  // namespace

Attention attention(const Value& query, const Value& key, const Value& value,
                    const AttentionOptions& options) {
  const Builder::OneOperator scope(Builder::of(query));
  const auto [products, capped, masked] = scores_of(query, key, options);
  Value logits = options.has_float64_softmax ? cast(masked, DType::F64) : masked;
  if (options.edit_scores) logits = options.edit_scores(logits);
  Value weights = cast(options.zeros_hidden_rows ? masked_softmax(logits, -1) : softmax(logits, -1),
                       products.dtype());
  if (options.edit_weights) weights = options.edit_weights(weights);
  return {grouped_dot(beside(with_factors(weights, options), value), widen(value)), products,
          capped, masked, weights};
}

Value log_softmax_total(const Value& masked) {
  // These repeat the softmax's maximum and sum exactly, so one kernel gives both results.
  const Value peak = reduce_max(masked, {-1});
  const Value log_total = log(reduce_sum(exp(masked - peak), {-1})) + peak;
  return squeeze(where(equal(peak, -kInfinity), 0, log_total), {-1});
}

AttentionGradients attention_gradients(const Value& gradient, const Value& query, const Value& key,
                                       const Value& value, const Value& result,
                                       const Value& log_total, const AttentionOptions& options) {
  if (options.soft_cap > 0) refuse("an attention with a soft cap has no closed-form gradient");
  if (options.edit_scores || options.edit_weights)
    refuse("an attention with an edit has no closed-form gradient");
  const Builder::OneOperator scope(Builder::of(query));
  const Value seed = widen(gradient);
  const Value weights = exp(scores_of(query, key, options).masked - unsqueeze(log_total, {-1}));
  const Value of_weights = with_factors(grouped_dot(seed, swap_axes(widen(value), 2, 3)), options);
  const Value along_result = reduce_sum(seed * widen(result), {-1});
  const Value of_scores = weights * (of_weights - along_result);
  const Value of_products = beside(of_scores * scale_of(widen(query), options), key);
  const Value mixing = beside(with_factors(weights, options), gradient);
  return {grouped_dot(of_products, widen(key)),
          sum_over_groups(dot(swap_axes(of_products, 2, 3), widen(query)), key.dim(1)),
          sum_over_groups(dot(swap_axes(mixing, 2, 3), seed), value.dim(1)), of_scores};
}

Value rotary_embedding(const Value& x, const Value& cosine, const Value& sine, const Index& pairs,
                       bool is_interleaved) {
  return rounded_once(x, [&](const Value& v) {
    // Each feature's partner is a view along an axis of two, so a kernel needs no guards.
    const int sides = is_interleaved ? 4 : 3;
    const Value own = reshape_axes(slice(v, 3, 0, 2 * pairs), 3, 4,
                                   is_interleaved ? Shape{pairs, 2} : Shape{2, pairs});
    const Shape of_pairs = {v.dim(0), v.dim(1), v.dim(2), pairs};
    const auto for_both = [&](const Value& table) {
      return unsqueeze(broadcast_to(widen(table), of_pairs), {sides});
    };
    const Value sign = cast(2 * positions(own, sides) - 1, v.dtype());
    const Value turned =
        merge_axes(own * for_both(cosine) + reversed(own, sides) * (for_both(sine) * sign), 3, 5);
    const Index rest = v.dim(3) - 2 * pairs;
    return rest == 0 ? turned : concat({turned, slice(v, 3, 2 * pairs, rest)}, 3);
  });
}

}  // namespace braze
