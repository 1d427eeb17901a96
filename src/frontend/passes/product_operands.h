#pragma once

// Takes the operands of a Dot apart, and puts them together again in narrower types.

#include <optional>
#include <vector>

#include "frontend/passes/node_writer.h"

namespace braze {

/// An operand, as views and paddings with zeros of some `source`.
struct OperandPath {
  OperandPath(const Graph& graph, NodeId operand);

  /// The same views of `x`, which has the source's shape. Each padding takes the value of `fill`,
  /// all of whose elements are equal, or else 0.
  NodeId retrace(Graph& graph, NodeWriter& make, NodeId x, std::optional<NodeId> fill = {}) const;

  NodeId source;
  /// From the source on.
  std::vector<NodeId> steps;
  bool is_padded = false;
};

/// A tensor of `shape`, each of whose elements is the first of `x`.
NodeId spread(const Graph& graph, NodeWriter& make, NodeId x, const Shape& shape);

/// The axis of the left operand's depth whose elements a word should hold: a convolution's
/// channels, or else the last axis.
int word_axis(const Graph& graph, const Node& dot);

/// Whether `in_words` can give the left operand a `word_axis` of a multiple of `group`.
bool can_fill_words(const Graph& graph, const Node& dot, int group);

/// The operands `left` and `right` of `dot`, laid out for words of `group` elements. `right` is a
/// fixed constant: it is stored again, with the `word_axis` contiguous. Zeros fill the last word.
std::array<NodeId, 2> in_words(Graph& graph, NodeWriter& make, const Node& dot, NodeId left,
                               NodeId right, int group);

}  // namespace braze
