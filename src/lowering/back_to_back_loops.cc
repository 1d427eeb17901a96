#include "lowering/back_to_back_loops.h"

namespace braze {

BackToBackLoops::BackToBackLoops(Sketch& sketch, const Index& query, int64_t query_block,
                                 int64_t key_block)
    : sketch_(sketch),
      form_(find_back_to_back(sketch.kernel().stages).value()),
      tasks_{name_of(query) + ".o"},
      queries_(name_of(query) + ".i"),
      blocks_(name_of(form_.middle) + ".o"),
      keys_(name_of(form_.middle) + ".i") {
  const Kernel& kernel = sketch.kernel();
  const StageNames all = sketch.all_stages();
  for (const std::string& stage : all)
    (tile_.size() < form_.tile_stages() ? tile_ : results_).push_back(stage);
  sketch.add(all, Split{name_of(query), query_block});
  sketch.add(tile_, Split{name_of(form_.middle), key_block});

  for (size_t i = 0; i < all.size(); ++i) {
    Reorder order{{tasks_.loop, queries_}};
    if (i < tile_.size()) order.loops = {tasks_.loop, blocks_, queries_, keys_};
    for (const Index& axis : kernel.stages[i].all_axes()) {
      if (axis != form_.middle && !contains(kernel.outer, axis))
        order.loops.push_back(name_of(axis));
    }
    sketch.add({all[i]}, order);
  }
}

StageNames BackToBackLoops::named(const std::vector<size_t>& places) const {
  StageNames names;
  for (const size_t place : places) names.push_back(tile_[place]);
  return names;
}

StageNames BackToBackLoops::folds() const {
  StageNames names;
  for (size_t place = 0; place < form_.tile_stages(); ++place) {
    const Stage& stage = sketch_.kernel().stages[place];
    if (stage.combiner && !stage.is_contraction())
      names.push_back(sketch_.kernel().buffers[stage.buffer].name);
  }
  return names;
}

}  // namespace braze
