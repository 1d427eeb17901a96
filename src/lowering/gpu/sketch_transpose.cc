// A block takes a square. It loads the square along one axis into shared memory, and reads it back
// along the other. A word of padding after each row puts a column's elements in different banks.

#include <algorithm>

#include "lowering/gpu/sketches.h"

namespace braze::gpu {
namespace {

/// With a shorter axis, most of a square would be empty, and the cache does as well.
constexpr double kShortestAxis = 16;
constexpr int kMostLanes = 8;
constexpr int kMostSharedBytes = 40 << 10;
constexpr int kBankBytes = 4;

bool is_long(const Index& axis) { return estimate(extent_of(axis)) >= kShortestAxis; }

std::optional<std::pair<Index, Index>> find_axes(const Sweep& sweep) {
  const auto store = std::ranges::find_if(sweep.accesses, &Access::is_store);
  for (const Index& along : sweep.axes) {
    if (coefficient_of(store->offset, along) != Index(1) || !is_long(along)) continue;
    for (Access access : sweep.accesses) {
      // A guard, as at a padded border, goes into shared memory with its load.
      access.is_exact = access.gathered_by.empty();
      const auto across = transposed_axis(access, sweep.axes, along);
      if (across && is_long(*across)) return {{along, *across}};
    }
  }
  return std::nullopt;
}

/// Neighbouring threads take neighbouring vectors of `fast`.
void deal(Sketch& sketch, const StageNames& stages, const std::string& slow,
          const std::string& fast, int edge, int lanes) {
  sketch.add(stages, Reorder{{slow, fast}});
  const std::vector<std::string> loops = split_lanes(sketch, stages, fast, lanes);
  const int across = edge / lanes;
  sketch.add(stages, Bind{loops[0], {across, 1}});
  sketch.add(stages, Bind{slow, {kBlockThreads / across, across}});
  if (lanes > 1) sketch.add(stages, Vectorize{loops[1], lanes});
}

}  // namespace

bool sketch_transpose(Sketch& sketch, const Case& which) {
  const StageNames all = sketch.all_stages();
  const Sweep sweep = sketch.describe(all);
  const auto axes = find_axes(sweep);
  if (!axes) return false;
  const auto& [along, across] = *axes;
  const int lanes = std::min(choose_lanes({{sweep, along}, {sweep, across}}, which), kMostLanes);
  const int edge = std::max(kWarpThreads, kMostLanes * lanes);

  sketch.add({all[0]}, RunIn{{kBlockThreads}});
  for (const Index& axis : {across, along}) {
    if (lanes > 1) sketch.add({all[0]}, Align{name_of(axis), lanes});
    sketch.add(all, Split{name_of(axis), edge});
  }
  const std::string loaded = name_of(across) + ".i";
  const std::string stored = name_of(along) + ".i";
  sketch.add(all, Reorder{{loaded, stored}});
  const LoopLevel tasks = sketch.outer_level(all[0], {loaded});
  const Axes square = sketch.loops_within(all, tasks);

  StageNames squares;
  int room = kMostSharedBytes;
  for (const std::string& stage : all) {
    for (const Expr& read : loads_of(sketch.scheduled(stage).stage.value)) {
      if (sketch.nest().buffers[read->number].storage == Storage::Local) continue;
      const int size = size_of(read->dtype);
      const Access access{.buffer = 0,
                          .offset = read->indices[0],
                          .element_bytes = size,
                          .is_exact = read->operands.empty()};
      const int padding = std::max(kBankBytes / size, 1);
      const int bytes = edge * (edge + padding) * size;
      if (transposed_axis(access, square, square[1]) != square[0] || bytes > room) continue;
      room -= bytes;
      squares.push_back(sketch.keep(stage, read, all[0], tasks));
      sketch.add({squares.back()}, Publish{padding});
    }
  }
  deal(sketch, squares, stored, loaded, edge, lanes);
  deal(sketch, all, loaded, stored, edge, lanes);
  sketch.join(
      squares.empty() ? std::vector<StageNames>{all} : std::vector<StageNames>{squares, all},
      tasks);
  return true;
}

}  // namespace braze::gpu
