#pragma once

// The fifth step of fusion: running consecutive kernels a band of rows at a time.

#include <string>

#include "fusion/grouping.h"

namespace braze {

/// Finds the runs of groups that gain by being chains, and adds them to `grouping`. Each of their
/// stages is restricted to one band, and the tensors that stay within a chain become Band tensors.
/// `decisions`, if it is not null, gets a line for each chain.
void form_chains(Dataflow& flow, Grouping& grouping, const Target& target, std::string* decisions);

}  // namespace braze
