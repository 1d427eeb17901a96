// A block of 16 x 16 threads takes a tile of the result, of which each thread sums up to 4 x 4 in
// registers. The operands pass through shared memory, 16 steps of the reduced axis at a time.

#include <algorithm>
#include <cmath>

#include "ir/kernel/product_axes.h"
#include "lowering/gpu/sketches.h"

namespace braze::gpu {
namespace {

constexpr int kSide = 16;
constexpr int kMostPerThread = 4;
/// Keeps a thread's four operands aligned, so that they are one load.
constexpr int kPadding = 4;
static_assert(kSide * kSide == kBlockThreads);

int per_thread(const Index& axis) {
  return static_cast<int>(
      std::clamp<double>(std::ceil(estimate(extent_of(axis)) / kSide), 1, kMostPerThread));
}

/// Copies an operand's tile to shared memory, reading along whichever axis is contiguous.
void stage_operand(Sketch& sketch, const std::string& product, int side, const Index& width,
                   const Index& depth, const LoopLevel& level) {
  const Expr operand = sketch.scheduled(product).stage.value[side];
  if (!mentions(operand, width) || !mentions(operand, depth)) return;
  const StageNames tile = {sketch.keep(product, operand, sketch.all_stages()[0], level)};
  const bool along_depth = std::ranges::any_of(loads_of(operand), [&](const Expr& e) {
    return coefficient_of(e->indices[0], depth) == Index(1);
  });
  sketch.add(tile, Publish{kPadding});
  sketch.add(tile, Reorder{{name_of(depth), name_of(width)}});
  sketch.add(tile, Bind{name_of(depth), {kSide, along_depth ? 1 : kSide}});
  sketch.add(tile, Bind{name_of(width), {kSide, along_depth ? kSide : 1}});
}

}  // namespace

bool sketch_contraction(Sketch& sketch) {
  const Kernel& kernel = sketch.kernel();
  const Stage& stage = kernel.stages[0];
  if (!stage.is_contraction() || kernel.outer.size() != stage.axes.size()) return false;
  const auto [row, column] = find_product_axes(stage, kernel.stages.back().subscripts[0]);
  if (!row || !column) return false;

  const StageNames all = sketch.all_stages();
  const StageNames product = {all[0]};
  const StageNames epilogue(all.begin() + 1, all.end());
  const std::string i = name_of(*row);
  const std::string j = name_of(*column);
  const std::string k = name_of(stage.reduced.back());
  const int rows = sketch.choose("tile_rows", per_thread(*row), {1, 2, kMostPerThread});
  const int columns = sketch.choose("tile_columns", per_thread(*column), {1, 2, kMostPerThread});
  sketch.add(product, RunIn{{kBlockThreads}});
  sketch.add(all, Split{i, int64_t{kSide} * rows});
  sketch.add(all, Split{j, int64_t{kSide} * columns});
  sketch.add(all, Reorder{{i + ".o", j + ".o", i + ".i", j + ".i"}});
  Reorder order;
  for (const Index& axis : stage.reduced) order.loops.push_back(name_of(axis));
  sketch.add(product, order);
  sketch.add(product, Split{k, kSide});
  sketch.add(product, Reorder{{i + ".i", j + ".i", k + ".i"}});

  const LoopLevel tasks = {j + ".o"};
  const LoopLevel level = {k + ".o"};
  const Axes tile = sketch.loops_within(product, level);
  for (const int side : {0, 1}) stage_operand(sketch, all[0], side, tile[side], tile[2], level);

  sketch.add(all, Split{i + ".i", rows});
  sketch.add(all, Split{j + ".i", columns});
  sketch.add(all, Bind{i + ".i.o", {kSide, kSide}});
  sketch.add(all, Bind{j + ".i.o", {kSide, 1}});
  sketch.add(all, Unroll{i + ".i.i", {kMostPerThread, 1}});
  sketch.add(all, Unroll{j + ".i.i", {kMostPerThread, 1}});
  sketch.add(product, Unroll{k + ".i", {kSide, 1}});
  sketch.add(product, Reorder{{k + ".i"}});
  sketch.add(all, Reorder{{i + ".i.i", j + ".i.i"}});

  const StageNames stages = sketch.all_stages();
  sketch.add(stages, Parallel{tasks});
  sketch.add({stages.begin() + 1, stages.end() - std::ssize(epilogue)}, Share{level});
  sketch.add({epilogue[0]}, Share{tasks});
  sketch.add({epilogue.begin() + 1, epilogue.end()}, Share{{j + ".i.i"}});
  return true;
}

}  // namespace braze::gpu
