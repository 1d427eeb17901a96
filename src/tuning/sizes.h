#pragma once

// Concrete values for a model's symbolic sizes: where they come from, and how they are printed.

#include <map>
#include <string>
#include <vector>

#include "ir/kernel/kernel.h"

namespace braze::tuning {

/// The value of each symbol, by name.
using SymbolValues = std::map<std::string, int64_t>;
/// The shape of each input, or of enough of them to give every symbol. An input that holds symbols
/// has its elements here.
using InputShapes = std::map<std::string, std::vector<int64_t>>;

/// Evaluates `e` at `sizes`, with every loop variable at 0.
int64_t value_at(const Index& e, const SymbolValues& sizes);

/// `sizes`, and the other symbols that the launch at `position` needs if it is a link of a chain,
/// as they are in the chain's first task.
SymbolValues sizes_in_launch(const Program& program, size_t position, SymbolValues sizes);
/// How many times one run makes the launch at `position`: for each step of a loop, or each task of
/// a chain. `sizes` comes from `sizes_in_launch`.
int64_t repeats_of(const Program& program, size_t position, const SymbolValues& sizes);

/// The same, for the loops alone. One that may stop early counts as one step.
int64_t steps_around(const Launch& launch, const SymbolValues& sizes);

/// The values that inputs of these `shapes` give the symbols, and guesses for those that a run
/// computes. Throws Error unless `graph` can run
/// on such inputs.
SymbolValues sizes_from(const Graph& graph, const InputShapes& shapes);

/// A few combinations of sizes to tune at, spread over the buckets of each bounded symbol. Throws
/// Error if `graph` accepts none of the combinations tried.
std::vector<SymbolValues> sample_sizes(const Graph& graph);

/// The model's own symbols, as "batch=1 seq=128".
std::string describe(const SymbolValues& sizes);

}  // namespace braze::tuning
