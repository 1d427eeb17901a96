#pragma once

// A worker times a whole model, but never gets its weights. It makes stand-ins for them, which have
// the same range and spread, so that the model's values stay of the usual size.

#include <string>
#include <vector>

#include "ir/graph/graph.h"

namespace braze::tuning {

/// What a worker is told of a large constant.
struct ConstantSummary {
  /// The elements, if they are structure and not weights: indices, a mask, or one value.
  std::string bytes = {};
  double least = 0;
  double greatest = 0;
  double mean = 0;
  double deviation = 0;
  /// Equal constants have equal numbers, and so get equal stand-ins.
  int64_t number = 0;

  friend bool operator==(const ConstantSummary&, const ConstantSummary&) = default;
};

struct ModelOutline {
  /// The graph, without the elements of its large constants.
  std::string text;
  std::vector<ConstantSummary> constants;

  friend bool operator==(const ModelOutline&, const ModelOutline&) = default;
};

ModelOutline outline_of(const Graph& graph);
/// With `is_shaken`, the last bit of each float of a stand-in is flipped.
Graph with_stand_ins(const ModelOutline& outline, bool is_shaken = false);

/// Fills `tensor` with numbers that are spread evenly from `least` to `greatest`, both included.
void fill_at_random(Tensor& tensor, double least, double greatest, uint32_t seed);
void flip_last_bits(Tensor& tensor);

}  // namespace braze::tuning
