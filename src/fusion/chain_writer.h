#pragma once

// Rewriting groups as the links of a chain.

#include <vector>

#include "fusion/bands.h"
#include "fusion/grouping.h"

namespace braze {

/// The groups from `first` up to `end`, as a chain.
struct ChainPlan {
  /// A tensor that stays within the chain: its stage, and the groups that write it and last read
  /// it.
  struct Band {
    int stage;
    size_t writer;
    size_t last_reader;
  };

  size_t first;
  size_t end;
  /// How each group is cut into bands of rows, and also along its batch unless `batch` is empty.
  std::vector<GroupCut> rows;
  std::vector<GroupCut> batch = {};
  std::vector<Band> bands = {};

  /// The cache that each step of `rows` takes, and the bytes that a task should take in all.
  Index step_bytes = 1;
  int64_t budget = 0;
  /// Thinner bands than these would spend too long on their halos, or on reading weights.
  int64_t least_steps = 1;
  int64_t least_bytes = 0;
  /// The estimated cycles that the chain saves.
  double saving = 0;
};

/// Restricts the plan's stages to one band, and adds the chain to `grouping`. Returns false, and
/// changes nothing, if the stages of a group would then no longer fit one kernel.
bool write_chain(const ChainPlan& plan, Dataflow& flow, Grouping& grouping);

}  // namespace braze
