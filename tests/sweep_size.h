#pragma once

#include <algorithm>
#include <cstdlib>

namespace braze::test {

/// How many cases of a long sweep to run: all of them under `./dev test --full`, and else a
/// quarter.
inline int sweep_size(int whole) {
  return std::getenv("BRAZE_FULL_TESTS") != nullptr ? whole : std::max(whole / 4, 1);
}

}  // namespace braze::test
