#pragma once

// Small codes, packed along the last axis into a stream of bits. Everything is least significant
// first: the digits of a group, the bits of a group, and the bits of a word.

#include "braze/ops.h"
#include "ir/index/index.h"

namespace braze {

/// Each `group` codes are the digits of one number in base `radix`, which takes the fewest bits
/// that hold every such number. Plain fields of `b` bits are `{1 << b, 1}`.
struct Packing {
  int64_t radix;
  int64_t group;
};

/// The uint8 `codes` in words of `dtype`, which is uint8 or uint32. Spare bits are 0.
Value pack_codes(const Value& codes, const Packing& how, DType dtype);

/// The `count` uint8 codes in each row of `words`, which must have no word to spare.
Value unpack_codes(const Value& words, const Packing& how, const Index& count);

}  // namespace braze
