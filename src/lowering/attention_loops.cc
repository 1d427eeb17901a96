#include "lowering/attention_loops.h"

namespace braze {

AttentionLoops::AttentionLoops(Sketch& sketch, const Index& query, int64_t query_block,
                               int64_t key_block)
    : sketch_(sketch), tasks_{name_of(query) + ".o"} {
  const Kernel& kernel = sketch.kernel();
  const StageNames all = sketch.all_stages();
  softmax_.assign(all.begin(), all.begin() + kAttentionStages);
  results_.assign(all.begin() + kAttentionStages, all.end());
  const Index& key = kernel.stages[kPeak].reduced[0];
  queries_ = name_of(query) + ".i";
  blocks_ = name_of(key) + ".o";
  keys_ = name_of(key) + ".i";
  sketch.add(all, Split{name_of(query), query_block});
  sketch.add(softmax_, Split{name_of(key), key_block});

  for (size_t i = 0; i < all.size(); ++i) {
    Reorder order{{tasks_.loop, queries_}};
    if (i < kAttentionStages) order.loops = {tasks_.loop, blocks_, queries_, keys_};
    for (const Index& axis : kernel.stages[i].all_axes()) {
      if (axis != key && !contains(kernel.outer, axis)) order.loops.push_back(name_of(axis));
    }
    sketch.add({all[i]}, order);
  }
}

}  // namespace braze
