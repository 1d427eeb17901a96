#pragma once

#include <cstdint>
#include <vector>

#include "braze/model.h"

namespace braze::test {

/// A model of random primitives with symbolic dimensions, and inputs that fit it.
///
/// Every float in it is a whole number small enough for its dtype to hold, so any order of
/// evaluation gives the same result, and a compiled model must equal the reference exactly.
struct RandomGraph {
  Model model;
  /// At several shapes, with sizes 0 and 1 among them.
  std::vector<NamedTensors> runs;
};

RandomGraph random_graph(uint64_t seed);

}  // namespace braze::test
