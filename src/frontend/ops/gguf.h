#pragma once

// The block formats in which GGUF files store quantised weights.

#include <string_view>

#include "braze/ops.h"

namespace braze {

struct GgufFormat {
  /// Such as "q4_0".
  std::string_view name;
  /// What one block stands for, and what it takes.
  int64_t elements;
  int64_t bytes;
  /// From uint8 `[blocks, bytes]` to float32 `[blocks, elements]`.
  Value (*decode)(const Value& blocks);
};

/// Null for an unknown format, and for those that need a large codebook: iq1, iq2 and iq3.
const GgufFormat* find_gguf_format(std::string_view name);

}  // namespace braze
