// All stages share one vector loop, and each stage's window is fully unrolled within it. So sums
// and intermediate results stay in registers. `sketch_sweeps` would pass a strip of them through
// memory for each tap.

#include <algorithm>

#include "lowering/cpu/sketches.h"

namespace braze::cpu {
namespace {

constexpr int64_t kLongestStrip = 1024;
/// The most instructions for one vector of results, with the windows unrolled.
constexpr double kMostInstructions = 800;

/// Whether anything but a constant is loaded along `axis`.
bool moves_input(const Kernel& kernel, const Index& axis) {
  return std::ranges::any_of(kernel.stages, [&](const Stage& stage) {
    return std::ranges::any_of(loads_of(stage.value), [&](const Expr& e) {
      return kernel.buffers[e->number].storage == Storage::Input && mentions(e, axis);
    });
  });
}

}  // namespace

bool sketch_stencil(Sketch& sketch) {
  const Kernel& kernel = sketch.kernel();
  std::vector<Sweep> sweeps;
  double instructions = 0;
  bool has_windows = false;
  for (const StageNames& stages : sketch.sweeps()) {
    const Axes inner = sketch.inner_loops(stages);
    if (!is_small_window(inner)) return false;
    has_windows = has_windows || !inner.empty();
    instructions +=
        sweeps.emplace_back(sketch.describe(stages)).instructions * estimate_points(inner);
  }
  const auto axis =
      plan_vectors(kernel.outer, sweeps, sketch.lanes(), sketch.target().machine).outer_axis;
  if (!has_windows || !axis || instructions > kMostInstructions) return false;

  const StageNames all = sketch.all_stages();
  Reorder order;
  const std::string strip = sketch.block(
      all, *axis, sketch.choose("strip", kLongestStrip, {32, 64, 256, 1024, 4096}), &order.loops);
  // Tasks that read the same window follow each other.
  for (const Index& other : kernel.outer) {
    if (other != *axis && !moves_input(kernel, other)) order.loops.push_back(name_of(other));
  }
  order.loops.push_back(strip);
  const bool is_short = 2 * instructions <= kMostInstructions &&
                        !prove_at_most(extent_of(*axis), 2 * sketch.lanes() - 1);
  const int copies = sketch.choose("copies", is_short ? 2 : 1, {1, 2, 4});
  for (size_t i = 0; i < all.size(); ++i) {
    const Stage& stage = kernel.stages[i];
    Reorder own = order;
    for (const Index& inner : joined(stage.reduced, stage.axes)) {
      if (contains(kernel.outer, inner)) continue;
      own.loops.push_back(name_of(inner));
      const auto count = static_cast<int>(Polynomial::offset(extent_of(inner)));
      if (count > 1) sketch.add({all[i]}, Unroll{name_of(inner), {count, 1}});
    }
    sketch.add({all[i]}, own);
    sketch.add({all[i]}, Vectorize{strip, sketch.lanes(), unrolled(copies)});
    sketch.pack_strided(all[i], strip);
  }
  sketch.share_alike(sketch.outer_level(all[0], {strip}), {strip});
  return true;
}

}  // namespace braze::cpu
