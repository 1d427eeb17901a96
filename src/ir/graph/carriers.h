#pragma once

#include <vector>

#include "braze/runtime.h"
#include "ir/index/index.h"

namespace braze {

/// The shapes of empty inputs that give a run the values of `symbols`.
inline std::vector<Shape> carrier_shapes(const std::vector<Index>& symbols) {
  std::vector<Shape> shapes;
  for (const Index& symbol : symbols) {
    if (shapes.empty() || shapes.back().size() == BRAZE_MAX_RANK) shapes.push_back({0});
    shapes.back().push_back(symbol);
  }
  return shapes;
}

}  // namespace braze
