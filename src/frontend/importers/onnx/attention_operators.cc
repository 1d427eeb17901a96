// Attention and rotary embedding. Both work on [batch, heads, sequence, head size].

#include "frontend/composites.h"
#include "frontend/importers/onnx/operators.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

/// An input of either layout, with its heads on axis 1. The attribute `heads` counts them.
Value with_heads(Call& call, int position, std::string_view heads) {
  Value x = call.input(position);
  if (x.rank() == 4) {
    call.ignore(heads);
    return x;
  }
  if (x.rank() != 3)
    refuse("input {} must have 3 or 4 axes, not {}", position, to_string(x.shape()));
  const Index count = call.integer(heads);
  return swap_axes(reshape_axes(x, 2, 3, {count, exact_quotient(x, x.dim(2), count)}), 1, 2);
}

/// `y` in the layout that input 0 came in.
Value like_first_input(Call& call, const Value& y) {
  if (call.input(0).rank() == 4) return y;
  return reshape_axes(swap_axes(y, 1, 2), 2, 4, {y.dim(1) * y.dim(3)});
}

/// Multiplies each head of `a` by the head of `b` that its group shares, without repeating `b`.
Value grouped_dot(const Value& a, const Value& b) {
  const Index heads = a.dim(1);
  const Index groups = b.dim(1);
  if (heads == groups) return dot(a, b);
  const Value grouped = reshape_axes(a, 1, 2, {groups, exact_quotient(a, heads, groups)});
  return reshape_axes(dot(grouped, b), 1, 3, {heads});
}

/// Attention's inputs, by position.
enum AttentionInput : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyLengths };

Value with_past(Call& call, AttentionInput current, AttentionInput past) {
  const Value x = with_heads(call, current, "kv_num_heads");
  const auto cache = call.optional_input(past);
  return cache ? concat({*cache, x}, 2) : x;
}

Value scaled_scores(Call& call, const Value& query, const Value& key) {
  const Value products = grouped_dot(query, swap_axes(key, 2, 3));
  if (const auto* scale = call.find<float>("scale")) return products * *scale;
  return products * rsqrt(cast(size_scalar(query, query.dim(3)), query.dtype()));
}

Value apply_mask(Call& call, const Value& scores, Value mask) {
  const bool is_boolean = mask.dtype() == DType::Bool;
  // Since opset 24, the keys that a short mask does not reach are hidden, even if its size is 1.
  if (call.opset() >= 24) {
    const Index missing = scores.dim(-1) - mask.dim(-1);
    if (!call.builder().facts().assume_at_most(0, missing))
      refuse("the mask is longer than the keys");
    mask = pad(mask, -1, 0, missing, is_boolean ? 0 : -kInfinity);
  }
  mask = broadcast_to(mask, scores.shape());
  return is_boolean ? where(mask, scores, -kInfinity) : scores + cast(mask, scores.dtype());
}

/// Hides the keys that are padding, in the future, or outside the window.
Value apply_position_limits(Call& call, Value scores) {
  const auto keep_only = [&](const Value& visible) { scores = where(visible, scores, -kInfinity); };
  const Value key = positions(scores, 3);

  // The queries follow the cached keys, or else are the last of the keys that are not padding.
  Value query = positions(scores, 2);
  if (const auto past = call.optional_input(kPastKey)) {
    query = query + size_scalar(scores, past->dim(2));
  }
  if (const auto given_lengths = call.optional_input(kKeyLengths)) {
    if (call.optional_input(kPastKey)) refuse("nonpad_kv_seqlen cannot be used with past_key");
    const Value lengths = append_axes(*given_lengths, 3);
    keep_only(less(key, lengths));
    query = query + (lengths - size_scalar(scores, scores.dim(2)));
  }

  if (call.flag("is_causal")) keep_only(less_equal(key, query));
  if (const int64_t reach = call.integer("left_window_size", -1); reach >= 0) {
    keep_only(less_equal(query - key, reach));
  }
  if (const int64_t reach = call.integer("right_window_size", -1); reach >= 0) {
    keep_only(less_equal(key - query, reach));
  }
  return scores;
}

std::vector<Value> attention(Call& call) {
  const Value query = with_heads(call, kQuery, "q_num_heads");
  const Value key = with_past(call, kKey, kPastKey);
  const Value value = with_past(call, kValue, kPastValue);

  const Value wide_query = widen(query);
  const Value scores = scaled_scores(call, wide_query, widen(key));
  const double cap = call.real("softcap", 0);
  const Value capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  const auto mask = call.optional_input(kMask);
  const Value masked = apply_position_limits(call, mask ? apply_mask(call, capped, *mask) : capped);

  // A causal mask alone always leaves each query the first key.
  const bool may_hide_all =
      mask || call.optional_input(kKeyLengths) || call.integer("left_window_size", -1) >= 0;
  const Value logits =
      call.dtype("softmax_precision") == DType::F64 ? cast(masked, DType::F64) : masked;
  const Value weights =
      cast(may_hide_all ? masked_softmax(logits, -1) : softmax(logits, -1), scores.dtype());
  const Value y = like_first_input(call, grouped_dot(weights, widen(value)));

  const std::vector stages = {scores, capped, masked, weights};
  const int64_t shown = call.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages))
    refuse("there is no qk_matmul_output_mode {}", shown);
  return {cast(y, query.dtype()), key, value, cast(stages[shown], query.dtype())};
}

Value rotary_embedding(Call& call) {
  const Value x = widen(with_heads(call, 0, "num_heads"));
  const int64_t given_width = call.integer("rotary_embedding_dim", 0);
  const Index width = given_width == 0 ? x.dim(3) : given_width;
  const Index half = exact_quotient(x, width, 2);
  const bool interleaved = call.flag("interleaved");
  const Value first = slice(x, 3, 0, half, interleaved ? 2 : 1);
  const Value second = interleaved ? slice(x, 3, 1, half, 2) : slice(x, 3, half, half);

  // The specification gives a table the batch's size, but exporters also pass one to be shared.
  const auto table = [&](int position) {
    const Value angles = call.input(position);
    const auto ids = call.optional_input(3);
    return broadcast_to(unsqueeze(widen(ids ? take(angles, *ids, 0) : angles), {1}), first.shape());
  };
  const Value cosine = table(1);
  const Value sine = table(2);
  const std::vector<Value> pair = {first * cosine - second * sine, first * sine + second * cosine};

  std::vector<Value> parts = pair;
  if (interleaved) {
    const Value pairs = concat({append_axes(pair[0], 1), append_axes(pair[1], 1)}, 4);
    parts = {reshape_axes(pairs, 3, 5, {width})};
  }
  if (width != x.dim(3)) parts.push_back(slice(x, 3, width, x.dim(3) - width));
  return cast(like_first_input(call, concat(parts, 3)), call.input(0).dtype());
}

constexpr Operator kOperators[] = {
    {"Attention", attention},
    {"RotaryEmbedding", rotary_embedding},
};

}  // namespace

std::span<const Operator> attention_operators() { return kOperators; }

}  // namespace braze::onnx
