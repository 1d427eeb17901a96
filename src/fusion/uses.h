#pragma once

#include <set>
#include <vector>

#include "fusion/dataflow.h"

namespace braze {

/// For each tensor, the live stages that write it (or -1) and read it.
struct Uses {
  std::vector<int> producer;
  std::vector<std::set<int>> readers;
};

/// A stage is live if an output, or a symbol, depends on it.
Uses find_uses(const Dataflow& flow);

/// The tensors that `stage` loads or awaits.
std::vector<TensorId> operands_of(const Dataflow& flow, int stage);

}  // namespace braze
