#pragma once

#include <string_view>
#include <vector>

#include "braze/model.h"

namespace braze {

/// NumPy's `einsum`, as in "bij,bjk->bik".
Value einsum(std::string_view given, const std::vector<Value>& inputs);

}  // namespace braze
