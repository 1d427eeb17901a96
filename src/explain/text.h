#pragma once

#include <string>

#include "explain/explanation.h"

namespace braze::explain {

/// The explanation as plain text. Print it through `visible`, which escapes control characters.
std::string to_string(const Explanation& explanation);

}  // namespace braze::explain
