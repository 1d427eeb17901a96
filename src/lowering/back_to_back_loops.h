#pragma once

#include <string>

#include "ir/kernel/back_to_back.h"
#include "lowering/sketch.h"

namespace braze {

/// The loops that the CPU's and the GPU's sketches of back-to-back products share. A task is a
/// block of rows, which are an attention's queries. The stages of a tile get a loop over blocks of
/// the middle axis, which are its keys, and within that `queries_`, `keys_` and their own axes.
class BackToBackLoops {
 protected:
  BackToBackLoops(Sketch& sketch, const Index& query, int64_t query_block, int64_t key_block);

  [[nodiscard]] StageNames named(const std::vector<size_t>& places) const;
  /// The stages that reduce the middle axis, apart from the closers.
  [[nodiscard]] StageNames folds() const;

  Sketch& sketch_;
  BackToBack form_;
  /// The kernel's own stages: those that have the middle axis, and the others.
  StageNames tile_;
  StageNames results_;
  LoopLevel tasks_;
  std::string queries_;
  std::string blocks_;
  std::string keys_;
};

}  // namespace braze
