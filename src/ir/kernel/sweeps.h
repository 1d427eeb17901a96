#pragma once

// A sweep is one loop nest that several stages share. Stages can share one if they have the same
// axes, and none of them reads a reduction that another is still folding. A softmax has three:
// the maximum, the sum of exponentials, and the division.

#include <span>
#include <vector>

#include "ir/kernel/kernel.h"
#include "ir/kernel/memory_access.h"

namespace braze {

/// What decides whether a stage can share its loops.
struct StageSummary {
  BufferId result;
  std::vector<BufferId> reads;
  Axes axes;
  bool is_reduction;
  /// A product has a sweep to itself, since its sums fill the registers.
  bool is_product = false;
};
StageSummary summary_of(const Stage& stage);

/// For each stage, the length of the longest chain of reductions that must end before it starts.
std::vector<int> reduction_depths(std::span<const StageSummary> stages);

/// For each sweep, the positions of its stages in the list that was passed in.
using SweepPlaces = std::vector<std::vector<size_t>>;

/// Cuts `stages` into sweeps, and keeps their order.
SweepPlaces cut_into_sweeps(std::span<const StageSummary> stages);
/// Orders `stages` so that those which can share loops are neighbours, and cuts them into sweeps.
/// Producers come first, both in `stages` and in the result.
SweepPlaces sort_into_sweeps(std::span<const StageSummary> stages);

/// What one sweep does, for the cost model.
struct Sweep {
  Axes axes;
  Axes reduced;
  std::vector<Access> accesses;
  int instructions = 0;
  /// Whether the sweep is one matrix product.
  bool is_product = false;
};

}  // namespace braze
