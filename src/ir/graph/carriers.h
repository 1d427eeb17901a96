#pragma once

// A run learns its symbols only from the shapes of its inputs. A carrier is an input with no
// elements, whose other axes pass symbols that no real input has.

#include <vector>

#include "braze/runtime.h"
#include "ir/index/index.h"

namespace braze {

/// The shapes of the carriers for `symbols`: each is [0, symbol, ...], up to the highest rank.
inline std::vector<Shape> carrier_shapes(const std::vector<Index>& symbols) {
  std::vector<Shape> shapes;
  for (const Index& symbol : symbols) {
    if (shapes.empty() || shapes.back().size() == BRAZE_MAX_RANK) shapes.push_back({0});
    shapes.back().push_back(symbol);
  }
  return shapes;
}

}  // namespace braze
