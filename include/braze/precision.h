#pragma once

#include <cstdint>
#include <string_view>

namespace braze {

/// How far compiled code may depart from the model's own arithmetic. See docs/numerics.md.
enum class Precision : uint8_t {
  /// Each operator rounds as it is written, and a result depends only on the inputs that its
  /// definition names.
  Exact,
  /// A product and a sum may also share a rounding, a division by a constant may multiply by its
  /// reciprocal, and a 3x3 convolution may use Winograd's method.
  Fast,
};

/// From "exact" or "fast". Throws Error for any other name.
Precision parse_precision(std::string_view name);

}  // namespace braze
