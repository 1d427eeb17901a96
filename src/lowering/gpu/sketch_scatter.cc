// A thread for each update. Updates that meet are atomic, and come in no fixed order.

#include "lowering/gpu/sketches.h"

namespace braze::gpu {

bool sketch_scatter(Sketch& sketch) {
  if (!sketch.kernel().stages[0].is_scatter()) return false;
  const StageNames all = sketch.all_stages();
  Reorder order;
  for (const Index& axis : sketch.kernel().stages[0].all_axes())
    order.loops.push_back(name_of(axis));
  if (const auto axis = contiguous_outer_axis(sketch.kernel()))
    order.loops.push_back(name_of(*axis));
  sketch.add(all, RunIn{{1, kBlockThreads}});
  sketch.add(all, order);
  sketch.join({all}, sketch.innermost_level(all[0]));
  return true;
}

}  // namespace braze::gpu
