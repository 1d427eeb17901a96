#pragma once

#include <string>

#include "explain/explanation.h"

namespace braze::explain {

/// For a terminal, once its control characters are made visible.
std::string to_string(const Explanation& explanation);

}  // namespace braze::explain
