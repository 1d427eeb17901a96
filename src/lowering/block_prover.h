#pragma once

// Conditions under which a fact holds throughout a block of iterations, such as a tile.

#include <optional>

#include "ir/kernel/kernel.h"

namespace braze {

/// A condition on the loops outside a block, which holds where the index is at least 0. An empty
/// Slack never holds.
using Slack = std::optional<Index>;

class BlockProver {
 public:
  /// `inner` are the block's loops.
  explicit BlockProver(Axes inner) : inner_(std::move(inner)) {}

  /// When `condition` has this `value`.
  [[nodiscard]] Slack is(const Expr& condition, bool value, int depth = 0) const;
  /// The least value of `e` in the block, which is at a corner if `e` is affine.
  [[nodiscard]] Slack least(Index e) const;

 private:
  Axes inner_;
};

/// A value of `counter` from which on `slack` is at least 0 for good, if one can be found.
std::optional<Index> holds_from(const Index& slack, const Index& counter);

}  // namespace braze
