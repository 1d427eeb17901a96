#pragma once

// Concrete values for a model's symbolic sizes: where they come from, and how they are printed.

#include <map>
#include <string>
#include <vector>

#include "ir/graph/graph.h"

namespace braze::tuning {

/// The value of each symbol, by name.
using SymbolValues = std::map<std::string, int64_t>;
/// The shape of each input, or of enough of them to give every symbol.
using InputShapes = std::map<std::string, std::vector<int64_t>>;

/// Evaluates `e` at `sizes`, with every loop variable at 0.
int64_t value_at(const Index& e, const SymbolValues& sizes);

/// The values that inputs of these `shapes` give the symbols. Throws Error unless `graph` can run
/// on such inputs.
SymbolValues sizes_from(const Graph& graph, const InputShapes& shapes);

/// A few combinations of sizes to tune at, spread over the buckets of each bounded symbol. Throws
/// Error if `graph` accepts none of the combinations tried.
std::vector<SymbolValues> sample_sizes(const Graph& graph);

/// As "batch=1 seq=128".
std::string describe(const SymbolValues& sizes);

}  // namespace braze::tuning
