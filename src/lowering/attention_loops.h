#pragma once

#include <string>

#include "ir/kernel/attention.h"
#include "lowering/sketch.h"

namespace braze {

/// The loops that the CPU's and the GPU's sketches of attention share. A task is a block of
/// queries. The stages of the softmax get a loop over blocks of keys, and within it `queries_`,
/// `keys_` and their own axes.
class AttentionLoops {
 protected:
  AttentionLoops(Sketch& sketch, const Index& query, int64_t query_block, int64_t key_block);

  Sketch& sketch_;
  /// `softmax_` is indexed by `AttentionStage`. `results_` has the stages after those.
  StageNames softmax_;
  StageNames results_;
  LoopLevel tasks_;
  std::string queries_;
  std::string blocks_;
  std::string keys_;
};

}  // namespace braze
