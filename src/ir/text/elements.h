#pragma once

// The elements of constants as text, bit for bit.

#include <string>
#include <string_view>

#include "braze/tensor.h"

namespace braze::text {

/// The shortest decimal that reads back the same; but for a NaN, its bits in hexadecimal.
std::string element_text(const Tensor& tensor, int64_t position);
/// Throws Error unless `text` is a value of the tensor's dtype.
void read_element(std::string_view text, Tensor& tensor, int64_t position);

}  // namespace braze::text
