#pragma once

// An attention kernel has these stages first, over keys j, a query's features d and a value's e:
//
//   product[j] = dot over d of query[d] * key[j, d]
//   score[j]   = any function of product[j]
//   peak       = max over j of score[j]
//   weight[j]  = exp(score[j] - max(peak, lowest))
//   total      = add over j of weight[j]
//   mix[e]     = dot over j of weight[j] * (value[j, e] * share)
//
// `share` is a power of two below 1 / (number of keys), so that `mix` cannot overflow. Any later
// stages store functions of `peak`, `total` and `mix`. The sums depend on `peak` only through
// `weight`, so they can start before the peak is final, and be rescaled as it rises.
//
// For tensor cores, the weight is exp((score[j] - max(peak, lowest)) * scale + log(share)), and the
// mix multiplies the values by that weight, rounded to their half type.

#include <optional>

#include "ir/kernel/kernel.h"

namespace braze {

enum AttentionStage : uint8_t { kProduct, kScore, kPeak, kWeight, kTotal, kMix, kAttentionStages };

/// On a CPU, up to this many queries are rows: as lanes they would leave most of a vector idle.
constexpr int64_t kFewQueries = 3;
/// The same for a fixed number of them, such as the heads that share their keys.
constexpr int64_t kMostSharingQueries = 8;

bool is_attention(const Kernel& kernel);

/// exp(score - peak), but 0 where both are minus infinity. The score must not be above the peak.
Expr softmax_weight(const Expr& score, const Expr& peak);

/// The factor that turns a sum of `weight`s below the peak `from` into one below the peak `to`.
Expr rescaling(const Expr& weight, const Expr& from, const Expr& to);

/// The longest of the `outer` axes along which the keys and the values stay the same.
std::optional<Index> find_query_axis(const std::vector<Stage>& stages, const Axes& outer);

}  // namespace braze
