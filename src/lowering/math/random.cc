// Threefry (Salmon, Moraes, Dror and Shaw, 2011) needs only 32-bit additions, rotations and
// exclusive ors, which every vector unit has.

#include <array>

#include "lowering/math/functions.h"

namespace braze::math {

Expr random_bits(const Expr& counter, const Expr& key) {
  constexpr std::array<std::array<int, 4>, 2> kRotations = {{{13, 15, 26, 6}, {17, 29, 16, 24}}};
  constexpr int kParity = 0x1BD11BDA;
  const auto word = [](const Expr& x, int which) {
    return cast(which == 0 ? x : x >> 32, DType::U32);
  };
  const std::array keys = {word(key, 0), word(key, 1), word(key, 0) ^ word(key, 1) ^ kParity};
  Expr low = word(counter, 0) + keys[0];
  Expr high = word(counter, 1) + keys[1];
  for (int injection = 1; injection <= 5; ++injection) {
    for (const int bits : kRotations[(injection - 1) % 2]) {
      low = low + high;
      high = (high << bits | high >> (32 - bits)) ^ low;
    }
    low = low + keys[injection % 3];
    high = high + (keys[(injection + 1) % 3] + injection);
  }
  return cast(high, DType::U64) << 32 | cast(low, DType::U64);
}

}  // namespace braze::math
