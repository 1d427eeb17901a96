#pragma once

// A plan may *pin* a model's sizes. Its program is then compiled as if they were fixed, and so has
// no remainders, constant strides, and exact costs. Knob "pin.N" is the Nth of `input_symbols`.

#include <span>

#include "ir/graph/graph.h"
#include "tunables/knobs.h"

namespace braze {

/// The settings that pin each of a model's symbols to its entry in `sizes`.
Settings pins_at(std::span<const int64_t> sizes);
/// The settings of `plan` that are pins.
Settings pins_in(Settings plan);

/// 1 at the sizes that `pins` gives, and 0 at any others. It is always 0 unless they pin every
/// symbol, to sizes that `source` accepts.
Index matches_pins(const Graph& source, const Settings& pins);

/// `source`, with the sizes that `plan` pins.
Graph pinned(Graph source, const Settings& plan);

}  // namespace braze
