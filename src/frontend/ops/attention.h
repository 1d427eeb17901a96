#pragma once

// Scaled dot-product attention, on `[batch, heads, sequence, head size]`. Keys and values may have
// fewer heads than the queries: each then serves a run of query heads.

#include <cstdint>
#include <functional>
#include <optional>

#include "braze/ops.h"
#include "ir/index/index.h"

namespace braze {

/// How the scores are made, and which keys a query sees.
struct AttentionOptions {
  /// A scalar for the products. The default is one over the root of the head size.
  std::optional<Value> scale = {};
  /// If this is positive, a score becomes `soft_cap * tanh(score / soft_cap)`.
  double soft_cap = 0;
  /// A bool mask is true for the keys that are seen. Any other is added to the scores.
  std::optional<Value> mask = {};
  /// For each row of the batch, how many keys are not padding. The last query lines up with the
  /// last such key.
  std::optional<Value> key_lengths = {};
  /// How many keys come before the first query.
  Index past_length = 0;
  bool is_causal = false;
  /// How far before and after itself a query sees. A negative number sets no limit.
  int64_t left_window = -1;
  int64_t right_window = -1;
  /// Whether a query whose scores are all -inf gives zeros. Otherwise it gives NaN.
  bool zeros_hidden_rows = false;
  bool has_float64_softmax = false;
  /// What each weight is multiplied by after the softmax, as in a dropout.
  std::optional<Value> weight_factors = {};
  /// If set, these replace the masked scores, and the weights. They keep the shape and the dtype.
  std::function<Value(const Value&)> edit_scores = {};
  std::function<Value(const Value&)> edit_weights = {};
};

/// An attention's result and its intermediate values, with halves widened to float32. Only those
/// that the model uses are computed.
struct Attention {
  Value result;
  /// The scores: as scaled, then as capped, and then as masked.
  Value products;
  Value capped;
  Value masked;
  Value weights;
};

Attention attention(const Value& query, const Value& key, const Value& value,
                    const AttentionOptions& options);

/// For each query, the logarithm of the sum of the exponentials of its `masked` scores; or 0 if
/// they are all -inf. A backward pass needs this to find the weights again.
Value log_softmax_total(const Value& masked);

struct AttentionGradients {
  Value query;
  Value key;
  Value value;
  /// The gradient for a mask that is added, before it is summed over any broadcast axes.
  Value scores;
};

/// The gradients for the query, key and value, given the `gradient` for the `result`. `log_total`
/// comes from `log_softmax_total`. Throws if the options have a soft cap or an edit.
AttentionGradients attention_gradients(const Value& gradient, const Value& query, const Value& key,
                                       const Value& value, const Value& result,
                                       const Value& log_total, const AttentionOptions& options);

/// Rotates the first `2 * pairs` features of `x`, in pairs. The last axis of `cosine` and `sine`
/// has an angle for each pair. A pair is two neighbours if `is_interleaved`, and otherwise one
/// feature from each half.
Value rotary_embedding(const Value& x, const Value& cosine, const Value& sine, const Index& pairs,
                       bool is_interleaved);

}  // namespace braze
