#pragma once

// Numbers as their bits.

#include "braze/ops.h"

namespace braze {

/// The bits of `x`, read as a `dtype` of the same size. A NaN may lose its payload, and any byte
/// but 0 is a true bool.
Value bit_cast(const Value& x, DType dtype);

/// The int32 bits of the finite float32 `magnitude`, in a narrower format. Ties round to even, and
/// the exponent has no upper limit.
Value magnitude_bits(const Value& magnitude, int fraction_bits, int bias);

}  // namespace braze
