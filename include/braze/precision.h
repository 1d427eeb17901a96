#pragma once

#include <cstdint>
#include <string_view>

namespace braze {

/// How far compiled code may depart from the model's own arithmetic. See docs/numerics.md.
enum class Precision : uint8_t {
  /// Each operator rounds as the model writes it, and each element of a result depends only on the
  /// elements that the operator's definition uses.
  Exact,
  /// A multiplication and an addition may also round once, a division by a constant may multiply by
  /// its reciprocal, and a 3x3 convolution may use Winograd's method.
  Fast,
  /// As Fast. A CPU that multiplies bfloat16 faster than float32 may also round both operands of a
  /// product by constant weights to bfloat16.
  BFloat16,
};

/// Parses "exact", "fast" or "bfloat16". Throws Error for any other name.
Precision parse_precision(std::string_view name);

}  // namespace braze
