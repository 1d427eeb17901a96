#pragma once

#include <string>
#include <vector>

#include "ir/kernel/kernel.h"

namespace braze {

/// A label for each kernel, such as "MatMul.Add.Relu", from the model's operators in its first
/// launch. A label has only letters, digits, dots and underscores, so it can be part of a symbol.
std::vector<std::string> kernel_labels(const Program& program);

}  // namespace braze
