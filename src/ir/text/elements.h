#pragma once

// The elements of constants as text, bit for bit.

#include <string>
#include <string_view>

#include "braze/tensor.h"

namespace braze::text {

/// The shortest decimal that reads back as the same element. A NaN is written as its bits, in hex.
std::string element_text(const Tensor& tensor, int64_t position);
/// Parses `text` into the element at `position`. Throws Error unless it is a value of the dtype.
void read_element(std::string_view text, Tensor& tensor, int64_t position);

}  // namespace braze::text
