// A team takes a piece of the rows, one row after another. Each thread has the same columns of
// every row, and so keeps their sums in its registers.

#include <algorithm>
#include <bit>

#include "lowering/gpu/tiles.h"

namespace braze::gpu {

bool sums_rows_and_columns(const Kernel& kernel) {
  return std::ranges::any_of(kernel.stages, [&](const Stage& stage) {
    return stage.combiner && !stage.has_own_order() && stage.axes.size() > kernel.outer.size();
  });
}

void sketch_rows_and_columns(Sketch& sketch, const Case& which) {
  constexpr int kMostPerThread = 24;
  const Kernel& kernel = sketch.kernel();
  const Index column = kernel.stages.back().axes.back();
  const Index row =
      std::ranges::find(kernel.stages, kernel.stages.back().axes, &Stage::axes)->reduced.at(0);
  const auto with_loop = [&](const std::string& loop) {
    StageNames stages = sketch.all_stages();
    std::erase_if(stages, [&](const std::string& stage) { return !sketch.has_loop(stage, loop); });
    return stages;
  };

  std::vector<Walk> walks;
  for (const Sweep& sweep : sketch.describe_all()) {
    if (contains(sweep.axes, column) && contains(sweep.axes, row)) walks.push_back({sweep, column});
  }
  const int lanes = choose_lanes(walks, which);
  const auto needed =
      static_cast<unsigned>(interval_of(ceil_div(extent_of(column), kMostPerThread)).max);
  const int members =
      sketch.choose("team", std::max<int>(kWarpThreads, static_cast<int>(std::bit_ceil(needed))),
                    {32, 64, 128, 256, 512});
  const StageNames wide = with_loop(name_of(column));
  sketch.add({wide[0]}, RunIn{team_for_rows(members)});
  if (lanes > 1) sketch.add({wide[0]}, Align{name_of(column), lanes});
  sketch.add(wide, Reorder{{name_of(column)}});
  const std::vector<std::string> loops = split_lanes(sketch, wide, name_of(column), lanes);
  sketch.add(wide, Split{loops[0], members});
  keep_between_sweeps(sketch, 0);

  const LoopLevel tasks = {name_of(kernel.outer.back())};
  for (const std::string& stage : with_loop(loops[0] + ".i")) {
    sketch.add({stage}, Bind{loops[0] + ".i", {members, 1}});
    if (lanes > 1) sketch.add({stage}, Vectorize{loops[1], lanes});
    unroll_within(sketch, stage,
                  sketch.has_loop(stage, name_of(row)) ? LoopLevel{name_of(row)} : tasks);
  }
  // The last sweep stores the sums.
  std::vector<StageNames> sweeps = sketch.sweeps();
  const StageNames stores = sweeps.back();
  sweeps.pop_back();
  sketch.join(sweeps, tasks, LoopLevel{name_of(row)});
  sketch.join({stores}, tasks);
  sketch.add({stores[0]}, Share{tasks});
}

}  // namespace braze::gpu
