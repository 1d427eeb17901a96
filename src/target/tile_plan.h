#pragma once

// Choosing the register tile of a product or a sliding window. Such a fold loads each element for
// several results, so it runs fastest when a block of results stays in registers and shares loads.

#include <optional>
#include <vector>

#include "ir/kernel/sweeps.h"
#include "target/target.h"

namespace braze {

/// The width, in vectors, of the panels that a product's `columns` are cut into. It is 2, or 3 if
/// that avoids a last panel of one vector, whose tiles would have too few sums to hide latency.
int panel_vectors_for(const Index& columns, int lanes, const Target& target);

/// A tile of `height` rows of `vectors` vectors each. Any of the results' axes may take either
/// role: a convolution can have its lanes on the output channels, or on the positions.
struct TilePlan {
  Index vector_axis;
  int vectors = 1;
  std::optional<Index> row_axis = {};
  int height = 1;
  /// The innermost reduced axis, and how many of its steps are written out. If the window slides
  /// along it as it does along `row_axis`, neighbouring rows share their loads.
  std::optional<Index> tap_axis = {};
  int taps = 1;
  /// Whether the operand that the lanes run along is first copied to a dense panel.
  bool copies = false;
  /// The kernel's time on one core, with its data in the cache.
  double cycles = 0;
};

/// For a kernel of products, or of one sliding window, and then elementwise work: the best tile
/// with its lanes on each outer axis, the cheapest first. None for any other kernel.
std::vector<TilePlan> tile_plans(const Axes& outer, const std::vector<Sweep>& sweeps, int lanes,
                                 const Target& target);
inline std::optional<TilePlan> plan_tile(const Axes& outer, const std::vector<Sweep>& sweeps,
                                         int lanes, const Target& target) {
  const std::vector<TilePlan> plans = tile_plans(outer, sweeps, lanes, target);
  return plans.empty() ? std::nullopt : std::optional(plans[0]);
}

}  // namespace braze
