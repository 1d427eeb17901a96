#pragma once

#include <map>
#include <span>
#include <string>

#include "ir/index/index.h"
#include "ir/text/scanner.h"

namespace braze::text {

/// The declared symbols, by their names in the text.
using Symbols = std::map<std::string, Index>;

/// Parses a symbol's name: a word, or any bytes in quotes.
std::string parse_symbol_name(Scanner& line);

/// Parses an index. Refuses one that is nested too deeply, or is large enough to slow the algebra.
Index parse_index(Scanner& line, const Symbols& symbols);

/// Refuses `factors` if their product would be so large that the algebra would be slow.
void check_product_is_modest(std::span<const Index> factors);

}  // namespace braze::text
