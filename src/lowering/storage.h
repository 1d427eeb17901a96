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

  [[nodiscard]] Index within(Index subscript) const;
  [[nodiscard]] Index offset(const std::vector<Index>& subscripts) const;
};

/// Storage for the result of the stage at `place`, declared as deep as its readers allow.
FoldedStorage fold_storage(const Nest& nest, size_t place);
/// Storage for a subtotal of that stage, declared within its first `depth` loops.
FoldedStorage fold_subtotal(const Nest& nest, size_t place, int depth);

}  // namespace braze
