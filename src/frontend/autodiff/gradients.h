#pragma once

#include <optional>
#include <vector>

#include "braze/model.h"

namespace braze {

/// As `grad`, with seeds of the full shape, and nothing where a gradient is zero.
std::vector<std::optional<Value>> gradients_if_any(const std::vector<Value>& ys,
                                                   const std::vector<Value>& xs,
                                                   const std::vector<Value>& seeds);

}  // namespace braze
