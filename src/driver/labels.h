#pragma once

#include <string>
#include <vector>

#include "ir/kernel/kernel.h"

namespace braze {

/// For each kernel, the kinds of the model's nodes in its first launch, as "MatMul.Add.Relu". Only
/// letters, digits, dots and underscores remain, so a label may be part of any symbol.
std::vector<std::string> kernel_labels(const Program& program);

}  // namespace braze
