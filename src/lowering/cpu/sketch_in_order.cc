// The steps of a scan, and the updates of a scatter that may meet, run one after another on one
// thread. Tasks and lanes go on the other axes, so no thread count changes a result.

#include "lowering/cpu/sketches.h"

namespace braze::cpu {

bool sketch_in_order(Sketch& sketch) {
  constexpr int64_t kStrip = 256;
  const Kernel& kernel = sketch.kernel();
  if (!kernel.stages[0].is_scan && !kernel.stages[0].is_scatter()) return false;
  const Stages all = sketch.all_stages();
  int tasks = static_cast<int>(kernel.outer.size());
  if (const auto axis = contiguous_outer_axis(kernel)) {
    const std::string strip = sketch.block(all, *axis, kStrip);
    if (strip == name_of(*axis)) --tasks;
    sketch.add(all, Reorder{{strip}});
    sketch.add(all, Tile{strip, {sketch.lanes(), {1}}});
  }
  sketch.join({all}, tasks);
  return true;
}

}  // namespace braze::cpu
