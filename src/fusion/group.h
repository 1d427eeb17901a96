#pragma once

// A candidate kernel, described by access maps alone, so that trying a merge is cheap.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "fusion/dataflow.h"
#include "ir/kernel/estimate.h"
#include "ir/kernel/memory_access.h"
#include "target/target.h"

namespace braze {

/// A stage, in the axes of its group.
struct GroupedStage {
  int stage;
  Axes axes;
  Axes reduced;
  std::vector<Access> reads;
  Access store;
  int instructions;
  bool is_contraction;
  /// If a BLAS could compute the stage, the dtype of its operands.
  std::optional<DType> matmul_dtype;
  /// Scans, sorts and scatters have loops of their own, and a host op has none.
  bool stands_alone;
  /// The stage's own axes in terms of the group's.
  Substitution renaming;
  /// Whether the stage runs within the loops of a later contraction: as those between back-to-back
  /// products do, and the product of one block of a quantised depth.
  bool is_nested = false;
  /// Whether the stage is the second of back-to-back products.
  bool is_closer = false;

  [[nodiscard]] Axes all_axes() const { return joined(axes, reduced); }
};

/// The stages are in dataflow order. A stage reads another's result only at the point of their
/// shared axes where that result was computed.
using Group = std::vector<GroupedStage>;

/// Describes `stage`, which need not be one of a dataflow's, and so gets the number 0.
GroupedStage grouped(const Stage& stage, const std::vector<Slot>& tensors);
Group group_of(const Dataflow& flow, int stage);

/// The axes that all of `parts` have and none reduces.
template <typename Part>
Axes common_axes(const std::vector<Part>& parts) {
  Axes common = parts.back().axes;
  for (const Part& part : parts) {
    std::erase_if(common, [&](const Index& axis) { return !contains(part.axes, axis); });
  }
  return common;
}

/// Puts `stages` in one group, whatever the cost. Fails if one of them stands alone, or reads
/// another's result at a different point. With `has_siblings`, stages that read the same tensor
/// have their axes matched too.
std::optional<Group> group_together(const Dataflow& flow, const std::vector<int>& stages,
                                    bool has_siblings);

bool has_nested_stages(const Group& group);
bool is_back_to_back(const Group& group);

/// Why two groups cannot be one kernel.
struct Refusal {
  std::string reason;
};

bool reads_from(const GroupedStage& reader, const GroupedStage& producer);

/// The stages of both groups in the same axes, whether or not any target can schedule them.
std::variant<Group, Refusal> align(const Group& a, const Group& b);

/// One group, with the axes of `a` and `b` matched wherever they walk a tensor alike.
std::variant<Group, Refusal> merge(const Group& a, const Group& b, const Target& target);

}  // namespace braze
