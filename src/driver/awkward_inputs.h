#pragma once

// Inputs that normal random numbers never are, and on which a departure from the model's own
// arithmetic shows. Only floats are changed.

#include "ir/graph/graph.h"

namespace braze {

/// `ordinary` with bands and rows of zeros, neighbours that tie, elements that several inputs
/// share, and elements that equal a number which `graph` combines them with.
NamedTensors with_ties(const Graph& graph, const NamedTensors& ordinary);

/// `ordinary` with one huge number, one NaN and one infinity in each input that is large enough
/// for some of its results to be beyond their reach.
NamedTensors with_outliers(const NamedTensors& ordinary);

}  // namespace braze
