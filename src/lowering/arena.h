#pragma once

// Sharing memory among tensors whose lives do not overlap.

#include <map>
#include <span>
#include <vector>

#include "ir/kernel/timeline.h"
#include "ir/loops/module.h"

namespace braze {

/// A tensor is in use from the moment `first` to the moment `last`.
struct Life {
  TensorId tensor;
  Index bytes;
  size_t first;
  size_t last;
};

/// `bytes`, rounded up to whole cache lines.
Index whole_lines(const Index& bytes);

/// Adds the tensors to `addresses`, from the start of `space`. Returns where they end. `lives` are
/// in the order in which they begin.
Index place_in_arena(std::span<const Life> lives, Address::Space space,
                     std::map<TensorId, Address>& addresses);

struct BlockPlan {
  int count = 0;
  /// The block of each tensor.
  std::map<TensorId, int> blocks;
  /// For each stretch, what has to be reserved before it.
  std::map<const host::Step*, std::vector<host::Reserve>> reserves;
};

/// Shares blocks among tensors. A block's size changes only between stretches, and while it is
/// empty. `lives` are in the order in which they begin.
BlockPlan place_in_blocks(std::span<const Life> lives, const Timeline& timeline);

}  // namespace braze
