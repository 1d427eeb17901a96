#pragma once

#include <map>
#include <span>
#include <string>

#include "ir/index/index.h"
#include "ir/text/scanner.h"

namespace braze::text {

/// By the names that the text gives them.
using Symbols = std::map<std::string, Index>;

/// A word, or any bytes in quotes.
std::string parse_symbol_name(Scanner& line);

/// Refuses what is nested too deeply, or is too involved for the algebra to be quick with it.
Index parse_index(Scanner& line, const Symbols& symbols);

/// Refuses if the product of `factors` would be too involved.
void check_product_is_modest(std::span<const Index> factors);

}  // namespace braze::text
