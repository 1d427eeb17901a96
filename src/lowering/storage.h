#pragma once

// A local holds only what one iteration of the loops around its declaration needs.

#include "lowering/schedule.h"

namespace braze {

/// Where a local is declared, and how its subscripts become an offset.
struct FoldedStorage {
  size_t producer;
  int depth;
  /// The loops around the declaration, and the bound loops of a local that each thread has its own
  /// copy of. Their terms drop out of the subscripts.
  Axes shared;
  /// Subscripts from outermost to innermost, and their sizes.
  std::vector<size_t> order;
  Shape shape;

  /// A bound loop may take a digit from the middle of a subscript. Higher digits then move down.
  struct Gap {
    size_t subscript;
    int64_t stride;
    int64_t count;
  };
  /// From the longest stride to the shortest.
  std::vector<Gap> gaps = {};
  /// For a swizzled local: the elements in a piece of 16 bytes.
  std::optional<int> piece = {};
  /// A pipelined local has several copies, and each iteration uses `copy`.
  int copies = 1;
  Index copy = 0;

  [[nodiscard]] Index size() const { return product(shape) * copies; }
  [[nodiscard]] Index within(Index subscript) const;
  /// The coordinate that subscript number `i` of an element has in the folded local.
  [[nodiscard]] Index coordinate(const std::vector<Index>& subscripts, size_t i) const;
  [[nodiscard]] Index offset(const std::vector<Index>& subscripts) const;
};

/// A bound on `extent` that holds in every iteration of the loops around it, as `step` does for
/// `min(step, N - step*piece)`; or else `extent` itself.
Index fixed_bound(const Index& extent);

/// Storage for the result of the stage at `place`, declared as deep as its readers allow.
FoldedStorage fold_storage(const Nest& nest, size_t place);
/// Storage for a subtotal of that stage, declared within its first `depth` loops.
FoldedStorage fold_subtotal(const Nest& nest, size_t place, int depth);

}  // namespace braze
