#pragma once

#include <string>

#include "explain/explanation.h"

namespace braze::explain {

/// One HTML file that needs nothing else. Its sources are in page/.
std::string html_page(const Explanation& explanation);

}  // namespace braze::explain
