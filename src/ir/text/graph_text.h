#pragma once

// The graph as text that can be read back. docs/graph-text.md describes the format.

#include <string>
#include <string_view>

#include "braze/model.h"
#include "ir/graph/graph.h"

namespace braze {

/// Loses nothing. `to_string` gives the same, but without the elements of large constants.
std::string print_graph(const Graph& graph);

/// The graph that was printed, with its symbols narrowed to `dims`. It is safe to compile and run:
/// whatever a node needs of sizes, and the text neither proves nor states, follows the text's own
/// requirements. Throws Error, naming the line, for any other text.
Graph parse_graph(std::string_view text, const DimRanges& dims = {});

}  // namespace braze
