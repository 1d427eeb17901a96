#pragma once

// An attention's backward pass sums its scores' gradients in both directions: along the keys for
// the queries, and along the queries for the keys and values. One kernel can keep tiles for only
// one direction. So each direction gets a copy of the stages that make the tiles, and computes them
// again.

#include "fusion/dataflow.h"

namespace braze {

/// Makes those copies, wherever the tiles then need never be stored.
void separate_directions(Dataflow& flow, const Target& target);

}  // namespace braze
