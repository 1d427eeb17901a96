#pragma once

#include <optional>

#include "ir/loops/loops.h"

namespace braze {

/// `loop`, with `copies` for each iteration started `depth - 1` iterations ahead, as the `Pipeline`
/// step describes. The iterations from `end` on, if it is given, do nothing and are left out.
Block pipelined(const Block& copies, Loop loop, int depth, const std::optional<Index>& end);

}  // namespace braze
