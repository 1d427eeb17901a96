#pragma once

// The keys and values that a decoder keeps between runs, as `[batch, heads, rows, head size]`. The
// sequences of a batch may have different lengths. A run's work follows the longest of them, and
// not the cache's capacity.

#include <array>
#include <optional>
#include <vector>

#include "braze/ops.h"
#include "ir/index/index.h"

namespace braze::onnx {

/// The keys, and then the values.
using KeysAndValues = std::array<Value, 2>;

/// One run of a decoder's layer.
struct DecodingStep {
  /// For each sequence, its int64 number of tokens before the step and after it, as
  /// `[batch, 1, 1, 1]`. A sequence that grows by less than `queries` is padded at its end.
  Value before;
  Value after;
  Index queries;
  bool is_causal;
  /// How many keys a query sees, up to and including its own.
  std::optional<int64_t> window;
};

struct CacheUpdate {
  /// The cache after the step. It is the old one with some rows replaced, and so may be in place.
  KeysAndValues present;
  /// The rows that some query sees, and bool masks that all hold where a query sees a row.
  KeysAndValues seen;
  std::vector<Value> masks;
  /// The cache's row that `seen` starts with.
  Index first_row;
};

/// For a cache whose row `i` holds token `i`. It is lengthened to `least_rows` if it has fewer.
CacheUpdate append_to_cache(const KeysAndValues& past, const KeysAndValues& fresh,
                            const DecodingStep& step, const Index& least_rows);

/// For a cache that holds only the latest tokens, from its first row on. When it overflows, it
/// drops its oldest `rows - window + 1` tokens at once. The step needs a window.
CacheUpdate slide_cache(const KeysAndValues& past, const KeysAndValues& fresh,
                        const DecodingStep& step);

}  // namespace braze::onnx
