#pragma once

// The CPU's sketches, apart from those of products.

#include <string>

#include "lowering/sketch.h"

namespace braze::cpu {

/// Gives the stage `copy`, whose first `level` loops are shared, vectors along `loop`. If its
/// source is contiguous along another loop, it transposes in registers.
void copy_along(Sketch& sketch, const std::string& copy, const LoopLevel& level,
                const std::string& loop);
/// The same, along whichever loop the source is contiguous.
void copy_as_it_lies(Sketch& sketch, const std::string& copy, const LoopLevel& level);

/// Small, fixed windows at each point, as in pooling. Does nothing, and returns false, if the
/// kernel is not that.
bool sketch_stencil(Sketch& sketch);

/// An attention kernel with that axis of queries.
void sketch_attention(Sketch& sketch, const Index& query);

/// A scan or a scatter. Does nothing, and returns false, if the kernel is neither.
bool sketch_in_order(Sketch& sketch);

/// Any other kernel: rows, columns, transposes and pointwise work.
void sketch_sweeps(Sketch& sketch);

}  // namespace braze::cpu
