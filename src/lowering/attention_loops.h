#pragma once

#include <string>

#include "ir/kernel/attention.h"
#include "lowering/sketch.h"

namespace braze {

/// What every machine's sketch of attention does. A task is a block of queries. The stages of the
/// softmax get a loop over blocks of keys, and within it `queries_`, `keys_` and their own axes.
class AttentionLoops {
 protected:
  AttentionLoops(Sketch& sketch, const Index& query, int64_t query_block, int64_t key_block);

  /// Comes after the loops are in their final order.
  void go_online();
  /// These copy the task's queries, and one block of the keys or values that `product` reads. They
  /// return the new stage.
  std::string keep_queries();
  std::string keep_block(AttentionStage product);

  Sketch& sketch_;
  /// By `AttentionStage`, and then the rest.
  StageNames softmax_;
  StageNames results_;
  LoopLevel tasks_;
  std::string queries_;
  std::string blocks_;
  std::string keys_;
};

}  // namespace braze
