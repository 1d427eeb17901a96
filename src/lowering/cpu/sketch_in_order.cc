// The steps of a scan or a sort, and the updates of a scatter that may meet, run one after another
// on one thread. Tasks and lanes go on the other axes, so no thread count changes a result.

#include "lowering/cpu/sketches.h"

namespace braze::cpu {

bool sketch_in_order(Sketch& sketch) {
  constexpr int64_t kStrip = 256;
  const Kernel& kernel = sketch.kernel();
  if (!kernel.stages[0].has_own_order()) return false;
  const StageNames all = sketch.all_stages();
  std::string strip;
  if (const auto axis = contiguous_outer_axis(kernel); axis && !kernel.stages[0].is_sort()) {
    strip = sketch.block(all, *axis, kStrip);
    sketch.add(all, Reorder{{strip}});
    sketch.add(all, Vectorize{strip, sketch.lanes()});
  }
  sketch.join({all}, sketch.outer_level(all[0], {strip}));
  return true;
}

}  // namespace braze::cpu
