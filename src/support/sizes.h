#pragma once

#include <cstdint>

namespace braze {

/// A size that a run computes from data may be no further from 0 than this. No tensor is that long,
/// and sums of such sizes cannot overflow.
inline constexpr int64_t kLargestComputedSize = int64_t{1} << 48;

}  // namespace braze
