#pragma once

#include <string>

#include "ir/graph.h"
#include "ir/kernel.h"
#include "ir/target.h"

namespace braze {

/// The build pass: groups the ops of `graph` into kernels. If `decisions` is not null, adds to it a
/// line for each merge that was considered, with its gain or the reason against it.
Program fuse(const Graph& graph, const Target& target, std::string* decisions);

}  // namespace braze
