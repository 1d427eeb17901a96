// A product whose operands have a scale for each block of the depth. A register tile sums one block
// in integers, and then adds those sums, scaled, to its float totals. A task's loops are
//
//   for each tile down some rows of one panel:
//     for each block: multiply its words, unrolled, and add to the totals
//     run the epilogue
//
// The weights are unpacked in registers, so one row streams them at their stored size.

#include <algorithm>

#include "ir/kernel/product_axes.h"
#include "lowering/cpu/products.h"
#include "lowering/cpu/sketches.h"

namespace braze::cpu {

bool is_product_of_blocks(const Kernel& kernel) {
  return std::ranges::any_of(kernel.stages, [&](const Stage& stage) {
    return stage.is_contraction() && stage.axes.size() > kernel.outer.size();
  });
}

void sketch_blocks(Sketch& sketch) {
  constexpr int64_t kMostUnrolled = 4;
  const Kernel& kernel = sketch.kernel();
  const StageNames all = sketch.all_stages();
  const auto first = std::ranges::find_if(kernel.stages, &Stage::is_contraction);
  const auto second = std::find_if(first + 1, kernel.stages.end(),
                                   [](const Stage& stage) { return stage.combiner.has_value(); });
  const std::string& product = all[first - kernel.stages.begin()];
  const std::string& total = all[second - kernel.stages.begin()];
  const Index& output = kernel.stages.back().subscripts[0];
  const auto [row, column] = find_product_axes(*first, output);
  multiply_words(sketch, {product});

  const int vectors = sketch.choose("panel_vectors", 2, {1, 2, 3, 4});
  const int height =
      sketch.choose("tile_rows", sketch.target().vector_registers >= 32 ? 6 : 4, {2, 3, 4, 6, 8});
  const std::string& columns = name_of(column.value());
  sketch.add(all, Split{columns, int64_t{vectors} * sketch.lanes()});
  Reorder order;
  const std::string rows =
      row ? sketch.block(all, *row, sketch.choose("block_rows", 192, {48, 96, 192, 384}),
                         &order.loops)
          : "";
  const LoopLevel tasks = {columns + ".o"};
  order.loops.insert(order.loops.end(), {tasks.loop, columns + ".i"});
  if (row) order.loops.push_back(rows);
  const LoopLevel tile = {order.loops.back()};
  sketch.add(all, order);
  sketch.add(all, Vectorize{columns + ".i", sketch.lanes(), every_width(vectors)});
  if (row) sketch.add(all, Unroll{rows, height > 2 ? std::vector{height, 2, 1} : unrolled(height)});

  Reorder blocks;
  for (const Index& axis : in_memory_order(second->reduced)) blocks.loops.push_back(name_of(axis));
  sketch.add({product, total}, blocks);
  // Of two unrolled loops, the outer one's copies come out side by side. That has to be the loop
  // over a word's fields, so that each word is loaded once and soon dies.
  Axes depth = sketch.scheduled(product).stage.reduced;
  const Expr weights = sketch.scheduled(product).stage.value[1];
  sort_by_falling_stride(depth, loads_of(weights).at(0)->indices[0]);
  if (depth.size() >= 2) std::iter_swap(depth.end() - 2, depth.end() - 1);
  for (const Index& axis : depth) {
    const int64_t length = std::min(interval_of(extent_of(axis)).max, kMostUnrolled);
    sketch.add({product}, Reorder{{name_of(axis)}});
    sketch.add({product}, Unroll{name_of(axis), unrolled(static_cast<int>(length))});
  }
  for (const std::string& stage : {product, total}) {
    sketch.pack(stage, sketch.scheduled(stage).stage.value, [&](const Expr& read) {
      return mentions(read, sketch.loop_named(stage, columns + ".i"));
    });
  }

  sketch.stream(product, sketch.scheduled(product).stage.value[1], blocks.loops.back(),
                stream_bytes(sketch));

  sketch.add(all, Parallel{tasks});
  for (size_t i = 1; i < all.size(); ++i) {
    const bool follows_product = all[i] == total && all[i - 1] == product;
    sketch.add({all[i]}, Share{follows_product ? LoopLevel{blocks.loops.back()} : tile});
  }
}

}  // namespace braze::cpu
