// Attention and rotary embedding. Both work on [batch, heads, sequence, head size].

#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/attention.h"
#include "frontend/ops/linear_attention.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

/// An input of 3 or 4 axes, with its heads on axis 1. With 3 axes, the attribute that `heads` names
/// gives their number.
Value with_heads(Call& call, int position, std::string_view heads) {
  Value x = call.input(position);
  if (x.rank() == 4) {
    call.ignore(heads);
    return x;
  }
  if (x.rank() != 3)
    refuse("input {} must have 3 or 4 axes, not {}", position, to_string(x.shape()));
  return split_heads(x, call.integer(heads));
}

/// `y` in the layout that input 0 came in.
Value like_first_input(Call& call, const Value& y) {
  return call.input(0).rank() == 4 ? y : join_heads(y);
}

/// Attention's inputs, by position.
enum AttentionInput : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyLengths };

Value with_past(Call& call, AttentionInput current, AttentionInput past) {
  const Value x = with_heads(call, current, "kv_num_heads");
  const auto cache = call.optional_input(past);
  return cache ? concat({*cache, x}, 2) : x;
}

/// Since opset 24, the keys that a short mask does not reach are hidden, even if its size is 1.
std::optional<Value> mask_of(Call& call, const Index& keys) {
  std::optional<Value> mask = call.optional_input(kMask);
  if (!mask || call.opset() < 24) return mask;
  const Index missing = keys - mask->dim(-1);
  if (!call.builder().facts().assume_at_most(0, missing))
    refuse("the mask is longer than the keys");
  return pad(*mask, -1, 0, missing, mask->dtype() == DType::Bool ? 0 : -kInfinity);
}

AttentionOptions options_of(Call& call, const Value& key) {
  const auto past = call.optional_input(kPastKey);
  AttentionOptions options = {.soft_cap = call.real("softcap", 0),
                              .mask = mask_of(call, key.dim(2)),
                              .key_lengths = call.optional_input(kKeyLengths),
                              .past_length = past ? past->dim(2) : 0,
                              .is_causal = call.flag("is_causal"),
                              .left_window = call.integer("left_window_size", -1),
                              .right_window = call.integer("right_window_size", -1),
                              .has_float64_softmax = call.dtype("softmax_precision") == DType::F64};
  if (past && options.key_lengths) refuse("nonpad_kv_seqlen cannot be used with past_key");
  if (const auto* scale = call.find<float>("scale"))
    options.scale = call.builder().real_scalar(DType::F32, *scale);
  // A causal mask alone always leaves each query the first key.
  options.zeros_hidden_rows = options.mask || options.key_lengths || options.left_window >= 0;
  return options;
}

std::vector<Value> attend(Call& call) {
  const Value query = with_heads(call, kQuery, "q_num_heads");
  const Value key = with_past(call, kKey, kPastKey);
  const Value value = with_past(call, kValue, kPastValue);
  const Attention found = attention(query, key, value, options_of(call, key));
  const std::vector steps = {found.products, found.capped, found.masked, found.weights};
  const int64_t shown = call.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(steps))
    refuse("there is no qk_matmul_output_mode {}", shown);
  return {cast(like_first_input(call, found.result), query.dtype()), key, value,
          cast(steps[shown], query.dtype())};
}

Value rotate(Call& call) {
  const Value x = widen(with_heads(call, 0, "num_heads"));
  const int64_t width = call.integer("rotary_embedding_dim", 0);
  const Index pairs = exact_quotient(x, width == 0 ? x.dim(3) : width, 2);
  // The specification has a table for each batch row, but exporters also pass one shared table.
  const auto table = [&](int position) {
    const Value angles = call.input(position);
    const auto ids = call.optional_input(3);
    return unsqueeze(ids ? take(angles, *ids, 0) : angles, {1});
  };
  const Value cosine = table(1);
  const Value y = rotary_embedding(x, cosine, table(2), pairs, call.flag("interleaved"));
  return cast(like_first_input(call, y), call.input(0).dtype());
}

std::vector<Value> linear_attention(Call& call) {
  call.ignore("chunk_size");
  const auto rule = call.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const int64_t query_heads = call.integer("q_num_heads"), key_heads = call.integer("kv_num_heads");
  const int64_t given_heads = call.integer("v_num_heads", 0);
  const int64_t heads = given_heads > 0 ? given_heads : key_heads;
  if (key_heads < 1 || query_heads < 1 || given_heads < 0 || query_heads % key_heads != 0 ||
      heads % key_heads != 0 || (given_heads > 0 && query_heads != key_heads))
    refuse("{} query heads, {} key heads and {} value heads do not fit", query_heads, key_heads,
           heads);

  const auto by_head = [&](int position, const Index& count) {
    const Value x = call.input(position);
    if (x.rank() != 3) refuse("input {} must have 3 axes, not {}", position, type_of(x));
    return swap_axes(grouped(cast(x, DType::F32), 2, count), 0, 1);
  };
  const auto for_each_state = [&](const Value& x) {
    Shape shape = x.shape();
    shape.insert(shape.begin() + 3, heads / key_heads);
    return merge_axes(broadcast_to(unsqueeze(x, {3}), shape), 2, 4);
  };
  LinearAttention inputs{for_each_state(grouped(by_head(0, query_heads), 2, key_heads)),
                         for_each_state(by_head(1, key_heads)),
                         by_head(2, heads),
                         {},
                         {}};
  if (rule.starts_with("gated")) inputs.decay = by_head(4, heads);
  if (rule.ends_with("delta")) inputs.rate = by_head(5, call.input(5).dim(-1));

  const Value query = call.input(0);
  const Shape shape = {query.dim(0), heads, inputs.key.dim(-1), inputs.value.dim(-1)};
  const auto past = call.optional_input(3);
  if (past) require_shape(*past, shape, "past_state");
  const auto [output, last, states] =
      attend_linearly(inputs, past ? cast(*past, DType::F32) : filled(inputs.key, shape, 0));
  const double scale = call.real("scale", 0);
  const Value scaled =
      scale != 0 ? output * scale : output / sqrt(cast(size_scalar(query, shape[2]), DType::F32));
  const DType kept = past.value_or(query).dtype();
  return {cast(merge_axes(swap_axes(scaled, 0, 1), 2, 5), query.dtype()), cast(last, kept),
          cast(swap_axes(states, 0, 1), kept)};
}

constexpr Operator kOperators[] = {
    {"LinearAttention", linear_attention},
    {"Attention", attend},
    {"RotaryEmbedding", rotate},
};

}  // namespace

std::span<const Operator> attention_operators() { return kOperators; }

}  // namespace braze::onnx
