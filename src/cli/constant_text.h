#pragma once

#include <string>

#include "braze/tensor.h"

namespace braze {

/// The tensor that the value of a `--const` stands for: a number, true or false, lists of those as
/// JSON writes them, or else the name of an .npy file. Whole numbers are int64, and others float64.
Tensor constant_from_text(const std::string& text);

}  // namespace braze
