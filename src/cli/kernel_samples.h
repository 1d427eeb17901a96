#pragma once

#include <string>
#include <vector>

#include "braze/model.h"

namespace braze {

struct KernelSample {
  std::string kind;
  Model model;
};

/// A small model for each kind of GPU kernel. Each fills several blocks, and the last only in part.
std::vector<KernelSample> kernel_samples();

}  // namespace braze
