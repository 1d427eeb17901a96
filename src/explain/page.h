#pragma once

#include <string>

#include "explain/explanation.h"

namespace braze::explain {

/// The explanation as one self-contained HTML file. The page's sources are in page/.
std::string html_page(const Explanation& explanation);

}  // namespace braze::explain
