#pragma once

// A product, a softmax and a second product gain nothing from any one merge, only from all of them
// together. So they are found as a whole, by their access maps, before stages are grouped.

#include <set>
#include <variant>
#include <vector>

#include "fusion/draft.h"

namespace braze {

/// For each tensor, the live stages that write it (or -1) and read it.
struct Uses {
  std::vector<int> producer;
  std::vector<std::set<int>> readers;
};

/// The attention whose second product is stage `last`. Outside stages that read its results all
/// come after its last stage. The refusal's reason is empty if `last` does not resemble the end of
/// an attention at all.
std::variant<Group, Refusal> find_attention(const Dataflow& flow, const Uses& uses, int last,
                                            const Target& target);

}  // namespace braze
