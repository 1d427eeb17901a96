// A task is a block of rows by one panel of columns. The panel is packed, at compile time if it is
// a constant, and a tile of rows by the panel's width is summed in registers and finished in place.

#include <algorithm>

#include "ir/cost.h"
#include "lowering/sketch.h"

namespace braze::cpu {
namespace {

/// The rows in a tile of two vectors: as many as leave registers for the operands, and then fewer.
std::vector<int> row_counts(const Target& target) {
  if (target.vector_registers >= 32) return {12, 8, 4, 2, 1};
  if (target.has_fma) return {6, 4, 2, 1};
  return {4, 2, 1};
}

/// As many rows of the left operand as fill half of the second cache.
int64_t row_block(const Sketch& sketch, const Stage& product, int tile_rows) {
  const double row_bytes = estimate_points(product.reduced) * size_of(product.value->dtype);
  const double rows = static_cast<double>(sketch.target().l2_bytes) / 2 / row_bytes;
  return std::clamp<int64_t>(static_cast<int64_t>(rows) / tile_rows, 4, 32) * tile_rows;
}

/// Sums a long axis in runs, so that it drifts less. They are even, as packing pads the last.
void block_the_sum(Sketch& sketch, const std::string& product, const Index& depth) {
  constexpr int64_t kRun = 1024;
  const Index& length = extent_of(depth);
  if (prove_at_most(length, 2 * kRun)) return;
  const int64_t run = ceil_div(length, ceil_div(length, kRun)).constant().value_or(kRun);
  sketch.add({product}, Subtotal{sketch.block({product}, depth, run)});
}

/// Copies the right operand's panel to a local, transposing it in registers if need be.
void pack_at_run_time(Sketch& sketch, const std::string& product, const std::string& columns,
                      int tasks) {
  const Stage stage = sketch.statement(product).stage;
  const Stages panel = {sketch.keep(product, stage.value[1], sketch.all_stages()[0], tasks)};
  sketch.add(panel, Reorder{{columns}});
  sketch.add(panel, Tile{columns, {sketch.lanes(), {1}}});
  sketch.add(panel, Parallel{tasks});
  const Index depth = sketch.statement(product).loops.back().variable;
  if (std::ranges::any_of(loads_of(stage.value[1]), [&](auto& e) {
        return coefficient_of(e->indices[0], depth) == Index(1);
      })) {
    sketch.add(panel, Tile{name_of(depth), {1, {sketch.lanes(), 1}}});
  }
  sketch.add({sketch.all_stages()[1]}, Share{tasks});
}

}  // namespace

bool sketch_contraction(Sketch& sketch) {
  const Kernel& kernel = sketch.kernel();
  const auto stage = std::ranges::find_if(kernel.stages, &Stage::is_contraction);
  if (stage == kernel.stages.end()) return false;
  const auto [row, column] = find_product_axes(*stage, kernel.stages.back().subscripts[0]);
  if (!column || kernel.outer.size() != stage->axes.size()) return false;

  const Stages all = sketch.all_stages();
  const std::string product = kernel.buffers[stage->buffer].name;
  // One row needs more vectors to hide the latency of its sums.
  const int vectors = row ? 2 : 8;
  std::vector<std::string> order;
  std::vector<std::string> tile;
  const std::vector<int> rows = row_counts(sketch.target());
  if (row) tile.push_back(sketch.block(all, *row, row_block(sketch, *stage, rows[0]), &order));
  for (const Index& axis : stage->axes) {
    if (axis != *column && !mentions(stage->value[0], axis)) order.push_back(name_of(axis));
  }
  tile.insert(tile.begin(), sketch.block(all, *column, int64_t{vectors} * sketch.lanes(), &order));
  order.insert(order.end(), tile.begin(), tile.end());
  sketch.add(all, Reorder{order});
  sketch.add(all, Tile{tile[0], {sketch.lanes(), {vectors, 1}}});
  if (row) sketch.add(all, Tile{tile[1], {1, rows}});

  Reorder depth_last;
  for (const Index& axis : stage->reduced) depth_last.loops.push_back(name_of(axis));
  sketch.add({product}, depth_last);
  if (is_float(stage->value->dtype)) block_the_sum(sketch, product, stage->reduced.back());

  const auto spatial = static_cast<int>(sketch.statement(all.back()).loops.size());
  const int tasks = spatial - static_cast<int>(tile.size());
  sketch.add(all, Parallel{tasks});
  sketch.add({all.begin() + 1, all.end()}, Share{spatial});

  const Expr right = sketch.statement(product).stage.value[1];
  const Expr stored = right.is(Op::Cast) ? right[0] : right;
  if (find_packing(sketch.nest(), sketch.statement(product), stored)) {
    sketch.add({product}, Pack{kernel.buffers[stored->number].name});
  } else if (row) {
    pack_at_run_time(sketch, product, tile[0], tasks);
  }
  return true;
}

}  // namespace braze::cpu
