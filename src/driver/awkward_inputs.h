#pragma once

// Inputs with cases that normal random numbers never hit, such as ties and NaN. They expose
// generated code that departs from the model's own arithmetic. Only float inputs are changed.

#include "ir/graph/graph.h"

namespace braze {

/// A copy of `ordinary` with runs of zeros, equal neighbours, elements that are equal across
/// inputs, and elements equal to a constant that `graph` combines them with.
NamedTensors with_ties(const Graph& graph, const NamedTensors& ordinary);

/// A copy of `ordinary` with one huge number, one NaN and one infinity in each input. Small inputs
/// are left alone, since the outliers would reach all of their results.
NamedTensors with_outliers(const NamedTensors& ordinary);

}  // namespace braze
