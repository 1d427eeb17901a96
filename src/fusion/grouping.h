#pragma once

// The fourth step of fusion: a greedy search for the stages that should share a kernel.

#include <map>
#include <string>
#include <vector>

#include "fusion/fusion.h"
#include "fusion/group.h"
#include "target/target.h"

namespace braze {

/// A chain whose `first` and `end` count groups.
struct ChainOfGroups : Chain {
  /// What each symbol that the groups' stages mention is in a task, by its name.
  std::map<std::string, BandSize> sizes;
};

struct Grouping {
  /// In an order that they can run in.
  std::vector<Group> groups;
  /// Filled only if `decisions` is not null. For a group's last stage and a tensor that the group
  /// reads, why another group computes that tensor.
  std::map<std::pair<int, TensorId>, std::string> reasons;
  std::vector<ChainOfGroups> chains;
};

/// Puts each stage in a group.
///
/// Stages are taken in order. Each merges with whichever producer, consumer or sibling saves the
/// most time, and the merged group tries again, until nothing is saved. Stages that nothing needs
/// are dropped, and those of `unfused` nodes stay alone.
Grouping group_stages(const Dataflow& flow, const std::vector<bool>& unfused, const Target& target,
                      std::string* decisions, const Overrule& overrule);

}  // namespace braze
