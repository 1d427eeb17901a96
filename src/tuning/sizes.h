#pragma once

// The sizes that a model is tuned at.

#include <map>
#include <string>
#include <vector>

#include "ir/graph/graph.h"

namespace braze::tuning {

/// A value for each symbol.
using Sizes = std::map<std::string, int64_t>;
/// The shape of each input, or of enough of them to give every symbol.
using InputShapes = std::map<std::string, std::vector<int64_t>>;

/// Variables count as 0.
int64_t value_at(const Index& e, const Sizes& sizes);

/// Throws Error unless `graph` can run on such inputs.
Sizes sizes_from(const Graph& graph, const InputShapes& shapes);

/// A few sizes that spread over the buckets of each bounded symbol. Throws Error if the graph
/// accepts none of them.
std::vector<Sizes> sample_sizes(const Graph& graph);

/// As "batch=1 seq=128".
std::string describe(const Sizes& sizes);

}  // namespace braze::tuning
