#pragma once

// The graph as text that can be read back. docs/graph-text.md describes the format.

#include <functional>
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

/// `to_string` leaves out the elements of a constant that has more than this many.
constexpr int64_t kMostDumpedElements = 64;
/// As `parse_graph`, for the text of `to_string`. `fill` gets each constant whose elements were
/// left out, in order, as zeros.
Graph parse_dump(std::string_view text, const std::function<void(Tensor&)>& fill);

}  // namespace braze
