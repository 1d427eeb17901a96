#pragma once

#include <string>
#include <vector>

#include "fusion/fusion.h"
#include "fusion/group.h"
#include "ir/target.h"

namespace braze {

/// Puts each stage in a group, and returns the groups in an order that they can run in.
///
/// Stages are taken in order. Each merges with whichever producer or sibling saves the most time,
/// and the merged group tries again, until nothing is saved. Stages that nothing needs are dropped.
std::vector<Group> group_stages(const Dataflow& flow, const Target& target, std::string* decisions,
                                const Overrule& overrule);

}  // namespace braze
