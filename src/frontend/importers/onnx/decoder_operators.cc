// The layers that onnxruntime-genai's builder writes, in the domain com.microsoft. Attention and
// rotary embedding work on [batch, heads, sequence, head size].

#include "frontend/importers/onnx/kv_cache.h"
#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/attention.h"
#include "frontend/ops/indexing.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

/// GroupQueryAttention's inputs, by position.
enum Input : uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastTokens,
  kLongestSequence,
  kCosines,
  kSines,
  kPositions,
  kBias,
  kSinks,
  kQueryNorm = 14,
  kKeyNorm,
  kQueryLengths,
};

/// Rotates `x` by the tables at the inputs `cosines` and the next. `places` is `[batch, sequence]`.
Value rotated(Call& call, const Value& x, int cosines, const Value& places, bool is_interleaved,
              std::optional<Index> pairs = {}) {
  const auto angles = [&](int position) {
    const Value table = with_axes(call, position, 2);
    const Value used = slice(table, 1, 0, pairs.value_or(table.dim(1)));
    return unsqueeze(take(used, from_front_only(places), 0), {1});
  };
  const Value cosine = angles(cosines);
  if (!call.builder().facts().assume_at_most(2 * cosine.dim(3), x.dim(3)))
    refuse("{} pairs cannot be rotated in a head of size {}", cosine.dim(3), x.dim(3));
  return rotary_embedding(x, cosine, angles(cosines + 1), cosine.dim(3), is_interleaved);
}

Value rotate(Call& call) {
  const Value given = call.input(0);
  if (call.flag("is_packed_batching")) refuse("is_packed_batching=1 is not supported");
  call.ignore("scale");
  const int64_t heads = call.integer("num_heads", 0);
  const int64_t width = call.integer("rotary_embedding_dim", 0);
  Value x = given;
  if (given.rank() != 4) {
    const Index hidden = with_axes(call, 0, 3).dim(2);
    const Index whole_head = 2 * with_axes(call, 2, 2).dim(1);
    x = split_heads(given, heads > 0 ? heads : exact_quotient(given, hidden, whole_head));
  }
  // A single number is the place of the first token.
  const Value ids = cast(call.input(1), DType::I64);
  const Value places = ids.rank() < 2 ? reshape(ids, {1, 1}) + call.builder().iota(x.dim(2)) : ids;
  const Value y = rotated(call, x, 2, places, call.flag("interleaved"),
                          exact_quotient(x, width > 0 ? width : x.dim(3), 2));
  return given.rank() == 4 ? y : join_heads(y);
}

/// The query, the key and the value, which may come packed in the first input.
std::vector<Value> heads_of(Call& call) {
  const int64_t heads = positive_attribute(call, "num_heads");
  const int64_t groups = positive_attribute(call, "kv_num_heads");
  if (heads % groups != 0)
    refuse("num_heads is {}, which is not a multiple of kv_num_heads, {}", heads, groups);
  const Value query = with_axes(call, kQuery, 3);
  if (!call.optional_input(kKey))
    return split(split_heads(query, heads + 2 * groups), 1, {heads, groups, groups});
  std::vector<Value> x = {split_heads(query, heads)};
  for (const Input input : {kKey, kValue}) {
    x.push_back(split_heads(with_axes(call, input, 3), groups));
    require_shape(x.back(), {x[0].dim(0), groups, x[0].dim(2), x[0].dim(3)},
                  input == kKey ? "the key's heads" : "the value's heads");
  }
  return x;
}

DecodingStep step_of(Call& call, const Value& query) {
  const auto for_each_sequence = [&](const Value& x, std::string_view name) {
    const Value list = reshape(x, {product(x.shape())});
    require_shape(list, {query.dim(0)}, name);
    return append_axes(cast(list, DType::I64), 3);
  };
  const Value after = for_each_sequence(call.input(kLastTokens), "seqlens_k") + 1;
  const auto lengths = call.optional_input(kQueryLengths);
  const Value added =
      lengths ? for_each_sequence(*lengths, "query_seqlens") : size_scalar(query, query.dim(2));
  DecodingStep step = {
      maximum(after - added, 0), after, query.dim(2), call.flag("causal", true), {}};
  if (const int64_t window = call.integer("local_window_size", -1); window >= 0) {
    if (window == 0 || !step.is_causal)
      refuse("local_window_size must be -1, or positive in a causal attention, not {}", window);
    step.window = std::min<int64_t>(window, INT32_MAX);
  }
  return step;
}

/// Applies any norm and rotation to the query and the key, which are the first two of `x`.
void prepare(Call& call, const DecodingStep& step, std::vector<Value>& x) {
  const double shared_epsilon = call.real("qk_norm_epsilon", 1e-6F);
  const bool rotates = call.flag("do_rotary"), is_interleaved = call.flag("rotary_interleaved");
  const Value places =
      call.optional_input(kPositions)
          .value_or(squeeze(step.before, {2, 3}) + call.builder().iota(step.queries));
  for (const int i : {kQuery, kKey}) {
    const double epsilon =
        call.real(i == kQuery ? "q_norm_epsilon" : "k_norm_epsilon", shared_epsilon);
    if (const auto weight = call.optional_input(kQueryNorm + i))
      x[i] = cast(rms_norm(widen(x[i]), {-1}, epsilon) * widen(*weight), x[i].dtype());
    if (rotates) x[i] = rotated(call, x[i], kCosines, places, is_interleaved);
  }
  for (const Input unused : {kCosines, kSines}) call.optional_input(unused);
}

CacheUpdate update_cache(Call& call, const DecodingStep& step, const KeysAndValues& fresh) {
  for (const char* attribute : {"k_quant_type", "v_quant_type"}) {
    if (call.choice(attribute, {"NONE", "PER_TENSOR", "PER_CHANNEL"}) != "NONE")
      refuse("a quantised cache is not supported");
  }
  call.ignore("kv_cache_bit_width");
  Shape shape = fresh[0].shape();
  shape[2] = call.optional_input(kPastKey) ? with_axes(call, kPastKey, 4).dim(2) : 0;
  const auto past_of = [&](Input input) {
    const Value cache = call.optional_input(input).value_or(filled(fresh[0], shape, 0));
    require_shape(cache, shape, input == kPastKey ? "past_key" : "past_value");
    return cache;
  };
  const KeysAndValues past = {past_of(kPastKey), past_of(kPastValue)};
  if (!call.flag("sliding_window_cache"))
    return append_to_cache(past, fresh, step, size_input(call, kLongestSequence));
  if (!step.window) refuse("sliding_window_cache=1 needs a local_window_size");
  if (call.optional_input(kBias)) refuse("sliding_window_cache=1 with a bias is not supported");
  call.input(kLongestSequence);
  return slide_cache(past, fresh, step);
}

/// A sink is one more score for each head, whose value is 0.
Value with_sinks(Call& call, const Value& result, const Value& scores) {
  const auto sinks = call.optional_input(kSinks);
  if (call.integer("smooth_softmax", 0) != 1 && !sinks) return result;
  Value excess = log_softmax_total(scores);
  if (sinks) {
    require_shape(*sinks, {excess.dim(1)}, "head_sink");
    excess = excess - append_axes(widen(*sinks), 1);
  }
  return result * append_axes(sigmoid(excess), 1);
}

std::vector<Value> group_query_attention(Call& call) {
  if (call.integer("qk_output", 0) != 0) refuse("qk_output is not supported");
  std::vector<Value> x = heads_of(call);
  const DecodingStep step = step_of(call, x[kQuery]);
  prepare(call, step, x);
  const CacheUpdate cache = update_cache(call, step, {x[kKey], x[kValue]});

  AttentionOptions options = {.soft_cap = call.real("softcap", 0)};
  if (const double scale = call.real("scale", 0); scale != 0)
    options.scale = call.builder().real_scalar(DType::F32, scale);
  if (call.optional_input(kBias))
    options.mask = slice(with_axes(call, kBias, 4), 3, cache.first_row, cache.seen[0].dim(2));
  // A hidden key may be NaN, so its score has to be replaced, and not only lowered.
  options.edit_scores = [&](Value scores) {
    for (const Value& mask : cache.masks) scores = where(mask, scores, -kInfinity);
    return scores;
  };
  const Attention found = attention(x[kQuery], cache.seen[0], cache.seen[1], options);
  const Value y = with_sinks(call, found.result, options.edit_scores(found.masked));
  return {cast(join_heads(y), x[kQuery].dtype()), cache.present[0], cache.present[1]};
}

/// The standard operator `name`, which has none of com.microsoft's further attributes.
std::vector<Value> with_one_state(Call& call, std::string_view name) {
  if (call.integer("state_window", 0) != 0) refuse("a state_window is not supported");
  return as_standard(call, name);
}

std::vector<Value> causal_conv_with_state(Call& call) {
  if (call.integer("ndim", 1) != 1) refuse("attribute 'ndim' must be 1");
  return with_one_state(call, "CausalConvWithState");
}

constexpr Operator kOperators[] = {
    {"CausalConvWithState", causal_conv_with_state},
    {"GroupQueryAttention", group_query_attention},
    {"LinearAttention", [](Call& call) { return with_one_state(call, "LinearAttention"); }},
    {"RotaryEmbedding", rotate},
};

}  // namespace

std::span<const Operator> decoder_operators() { return kOperators; }

}  // namespace braze::onnx
