#pragma once

// The CPU's sketches, apart from those of products whose lanes run along their columns.

#include <string>

#include "lowering/sketch.h"
#include "target/tile_plan.h"

namespace braze::cpu {

/// For `Vectorize`: steps of `vectors`, and then one step of whatever width is left.
inline std::vector<int> every_width(int vectors) {
  std::vector<int> widths;
  for (; vectors > 0; --vectors) widths.push_back(vectors);
  return widths;
}

/// How far ahead to prefetch an operand that is read once. The processor's own prefetcher stops at
/// the end of each page.
inline int stream_bytes(Sketch& sketch) {
  return sketch.choose("stream_bytes", 4096, {0, 1024, 2048, 4096, 8192});
}

/// The copies by which to unroll `loop`, where a load that is contiguous along it is transposed in
/// registers: whole squares, and then part of one.
std::vector<int> transposed_widths(const Index& loop, int lanes);

/// Vectorises the stage `copy` along `loop`, if it has that loop. Its loops down to `level` are
/// shared, and stay as they are. If the source is contiguous along another loop, the copy
/// transposes in registers.
void copy_along(Sketch& sketch, const std::string& copy, const LoopLevel& level,
                const std::string& loop);
/// `copy_along` the loop in which the source is contiguous, if there is one.
void copy_as_it_lies(Sketch& sketch, const std::string& copy, const LoopLevel& level);

/// A kernel with a small, fixed window at each point, as in pooling. Does nothing, and returns
/// false, for any other kernel.
bool sketch_stencil(Sketch& sketch);

/// A product or a sliding window, in the register tiles of `plan`.
void sketch_tile(Sketch& sketch, const TilePlan& plan);

/// Back-to-back products, with the lanes along the axis `row`.
void sketch_back_to_back(Sketch& sketch, const Index& row);
/// Back-to-back products with too few rows to fill the lanes.
void sketch_few_queries(Sketch& sketch);

/// A scan, a sort or a scatter. Does nothing, and returns false, for any other kernel.
bool sketch_in_order(Sketch& sketch);

/// Any other kernel: rows, columns, transposes and pointwise work.
void sketch_sweeps(Sketch& sketch);

}  // namespace braze::cpu
