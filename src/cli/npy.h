#pragma once

// NumPy's format for one array. bfloat16 is stored as the opaque two-byte type 'V2'.

#include <string>
#include <string_view>

#include "braze/tensor.h"

namespace braze {

/// Looks only at the first bytes.
bool is_npy(std::string_view bytes);

/// Accepts format versions 1 to 3, either byte order, and C or Fortran order. Throws Error.
Tensor decode_npy(std::string_view bytes);
std::string encode_npy(const Tensor& tensor);

}  // namespace braze
