#pragma once

// The graph as text that can be read back. docs/graph-text.md describes the format.

#include <string>
#include <string_view>

#include "braze/model.h"
#include "ir/graph/graph.h"

namespace braze {

/// The whole graph as text. `to_string` differs only in leaving out large constants' elements.
std::string print_graph(const Graph& graph);

/// Parses a printed graph, and narrows its symbols to `dims`. The result is safe to compile and
/// run: each condition on sizes that a node needs, and that is neither proved nor stated, is
/// appended to the requirements. Throws Error, naming the line, if the text is invalid.
Graph parse_graph(std::string_view text, const DimRanges& dims = {});

}  // namespace braze
