#pragma once

#include "driver/compilation.h"
#include "explain/explanation.h"

namespace braze::explain {

// The goal of `compilation` was an explanation.

std::vector<KernelText> describe_kernels(const Compilation& compilation, const Target& target);
std::vector<LaunchText> describe_launches(const Compilation& compilation);

}  // namespace braze::explain
