#pragma once

// Turns the kernels and launches of a compilation into the text of an Explanation.

#include "driver/compilation.h"
#include "explain/explanation.h"

namespace braze::explain {

// Both functions need a compilation whose goal was Goal::Explanation.

std::vector<KernelText> describe_kernels(const Compilation& compilation, const Target& target);
std::vector<LaunchText> describe_launches(const Compilation& compilation);

}  // namespace braze::explain
