// The layers that onnxruntime's optimiser makes of BERT and its like, in the domain com.microsoft.

#include "frontend/importers/onnx/operators.h"
#include "frontend/importers/onnx/quantization.h"
#include "frontend/ops/attention.h"
#include "frontend/ops/indexing.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/norms.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

/// The queries, the keys and the values, each as [batch, heads, sequence, head size].
using Heads = std::vector<Value>;

Value with_heads(Call& call, const Value& x) {
  return split_heads(x, positive_attribute(call, "num_heads"));
}

/// Whether each query sees each key, shaped to broadcast against the scores. A vector gives each
/// row's end, and then perhaps each row's start.
Value visible_keys(const Value& mask, const Value& key) {
  if (mask.rank() == 2) return unsqueeze(greater(mask, 0), {1, 2});
  if (mask.rank() == 3) return unsqueeze(greater(mask, 0), {1});
  if (mask.rank() != 1) refuse("a mask of the shape {} is not supported", to_string(mask.shape()));
  const Index batch = key.dim(0);
  const Index missing = 2 * batch - mask.dim(0);
  if (!Builder::of(key).facts().assume_equal(min(batch - missing, missing), 0))
    refuse("a mask of lengths must have {} or {} elements, not {}", batch, 2 * batch, mask.dim(0));
  const Value bounds = pad(cast(mask, DType::I64), 0, 0, missing);
  const auto bound = [&](int which) {
    return append_axes(slice(bounds, 0, which * batch, batch), 3);
  };
  const Value place = Builder::of(key).iota(key.dim(2));
  return less(place, bound(0)) & greater_equal(place, bound(1));
}

/// The result, with its heads joined again. The last query is at the place of the last key.
Value attend(Call& call, const Heads& x, int mask, std::optional<Value> bias) {
  const double hidden = call.real("mask_filter_value", -10000);
  if (const auto given = call.optional_input(mask)) {
    const Value penalty =
        where(visible_keys(*given, x[1]), 0, call.builder().real_scalar(DType::F32, hidden));
    bias = bias ? widen(*bias) + penalty : penalty;
  }
  AttentionOptions options = {.mask = bias,
                              .past_length = x[1].dim(2) - x[0].dim(2),
                              .is_causal = call.flag("unidirectional")};
  if (const double scale = call.real("scale", 0); scale != 0)
    options.scale = call.builder().real_scalar(DType::F32, scale);
  return cast(join_heads(attention(x[0], x[1], x[2], options).result), x[0].dtype());
}

/// Attention and QAttention. `project(first, count)` gives some columns of the input's product with
/// the weights.
std::vector<Value> self_attention(Call& call, int mask, int past, const std::optional<Value>& bias,
                                  const std::function<Value(Index, Index)>& project) {
  for (const char* feature : {"do_rotary", "past_present_share_buffer"}) {
    if (call.flag(feature)) refuse("{}=1 is not supported", feature);
  }
  call.ignore("rotary_embedding_dim");
  const Value weights = with_axes(call, 1, 2);
  const auto* given = call.find<std::vector<int64_t>>("qkv_hidden_sizes");
  const Shape widths = given != nullptr ? Shape(given->begin(), given->end())
                                        : Shape(3, exact_quotient(weights, weights.dim(1), 3));
  if (widths.size() != 3 || widths[0] + widths[1] + widths[2] != weights.dim(1))
    refuse("qkv_hidden_sizes must be three sizes that add up to {}", weights.dim(1));
  if (const auto all = call.optional_input(2)) require_shape(*all, {weights.dim(1)}, "the bias");
  Heads x;
  Index first = 0;
  for (const Index& width : widths) {
    Value part = project(first, width);
    if (const auto all = call.optional_input(2)) part = part + slice(*all, 0, first, width);
    x.push_back(with_heads(call, part));
    first = first + width;
  }
  const bool has_past = call.optional_input(past).has_value();
  for (int i = 1; has_past && i < 3; ++i)
    x[i] = concat({at_position(with_axes(call, past, 5), 0, i - 1), x[i]}, 2);
  std::vector<Value> results = {attend(call, x, mask, bias)};
  if (call.wants_output(1)) results.push_back(stack({x[1], x[2]}, 0));
  return results;
}

std::vector<Value> float_attention(Call& call) {
  const Value x = with_axes(call, 0, 3);
  return self_attention(call, 3, 4, call.optional_input(5),
                        [&](const Index& first, const Index& count) {
                          return matmul(x, slice(call.input(1), 1, first, count));
                        });
}

std::vector<Value> quantized_attention(Call& call) {
  with_axes(call, 0, 3);
  const Value x = centred(call, 0, 6, 0);
  return self_attention(call, 5, 8, {}, [&](const Index& first, const Index& count) {
    const Value weights = centred(call, 1, 7, 0);
    const Value scales = cast(lined_up(call.input(3), 0) * lined_up(call.input(4), 0), DType::F32);
    const Value sums = cast(matmul(x, slice(weights, 1, first, count)), DType::F32);
    const Value y = sums * slice(broadcast_to(scales, {weights.dim(1)}), 0, first, count);
    return cast(y, call.input(3).dtype());
  });
}

std::vector<Value> multi_head_attention(Call& call) {
  // A tensor of 5 axes packs several operands: [batch, sequence, heads, operands, head size].
  Heads x;
  std::vector<bool> takes_bias;
  for (int position = 0; position < 3 && x.size() < 3; ++position) {
    const Value given = call.input(position);
    const int64_t parts = given.rank() == 5 ? given.dim(3).constant().value_or(0) : 1;
    if (given.rank() < 3 || given.rank() > 5 || parts < 1 || std::ssize(x) + parts > 3)
      refuse("input {} cannot have the shape {}", position, to_string(given.shape()));
    for (int part = 0; part < parts; ++part) {
      x.push_back(given.rank() == 3   ? with_heads(call, given)
                  : given.rank() == 4 ? given
                                      : swap_axes(at_position(given, 3, part), 1, 2));
      // Keys and values that come with their heads apart are those of an earlier call.
      takes_bias.push_back(given.rank() != 4);
    }
  }
  call.ignore("num_heads");
  Index first = 0;
  for (int i = 0; i < 3 && call.optional_input(3); ++i) {
    const Index width = x[i].dim(1) * x[i].dim(3);
    const Value bias =
        reshape(slice(call.input(3), 0, first, width), {x[i].dim(1), 1, x[i].dim(3)});
    if (takes_bias[i]) x[i] = x[i] + bias;
    first = first + width;
  }
  if (const auto all = call.optional_input(3)) require_shape(*all, {first}, "the bias");
  const Index queries = x[0].dim(2);
  if (call.flag("unidirectional") && queries != 1 &&
      !call.builder().facts().assume_equal(queries, x[1].dim(2)))
    refuse("unidirectional=1 needs as many new keys as queries, or one query");
  for (int i = 1; i < 3 && call.optional_input(6); ++i)
    x[i] = concat({with_axes(call, 5 + i, 4), x[i]}, 2);
  return {attend(call, x, 4, call.optional_input(5)), x[1], x[2]};
}

std::vector<Value> embed(Call& call, const std::optional<Value>& positions) {
  const Value ids = with_axes(call, 0, 2);
  const auto look_up = [&](int table, const Value& rows) {
    return widen(take(with_axes(call, table, 2), from_front_only(rows), 0));
  };
  Value sum = look_up(2, ids);
  sum = sum + look_up(3, positions.value_or(call.builder().iota(ids.dim(1))));
  if (const auto segments = call.optional_input(1)) sum = sum + look_up(4, *segments);
  const Value y = affine(normalized(sum, {-1}, call.real("epsilon", 1e-12F)).result, call.input(5),
                         call.input(6));
  call.ignore("mask_index_type");
  const auto mask = call.optional_input(7);
  const Value lengths = mask ? squeeze(reduce_sum(cast(equal(*mask, 1), DType::I32), {1}), {1})
                             : filled(cast(ids, DType::I32), {ids.dim(0)}, 0);
  const DType dtype = call.input(2).dtype();
  return {cast(y, dtype), lengths, cast(sum, dtype)};
}

std::vector<Value> quantized_embedding(Call& call) {
  // The tables, gamma and beta. Their scales come 6 places later, and their zero points 11.
  for (int position = 2; position <= 6; ++position) {
    const auto steps = call.optional_input(position);
    if (!steps) continue;
    const auto number = [&](int later) {
      return cast(reshape(call.input(position + later), {}), DType::F32);
    };
    call.replace_input(position, (cast(*steps, DType::F32) - number(11)) * number(6));
  }
  return embed(call, std::nullopt);
}

constexpr Operator kOperators[] = {
    {"Attention", float_attention},
    {"EmbedLayerNormalization", [](Call& call) { return embed(call, call.optional_input(8)); }},
    {"MultiHeadAttention", multi_head_attention},
    {"QAttention", quantized_attention},
    {"QEmbedLayerNormalization", quantized_embedding},
};

}  // namespace

std::span<const Operator> encoder_operators() { return kOperators; }

}  // namespace braze::onnx
