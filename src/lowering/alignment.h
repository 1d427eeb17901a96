#pragma once

// Assumptions are written into the indices: a size N that is assumed to be a multiple of 4 becomes
// 4*(N/4). The algebra then proves every alignment that follows, so later passes need no flags.
// Each function adds to `assumed` the conditions under which the new indices equal the old.

#include "ir/kernel/kernel.h"

namespace braze {

/// `size` rewritten as `factor * (size / factor)`. A constant is left as it is.
Index assume_multiple(const Index& size, int factor, Guard& assumed);

/// Rewrites `stage` so that its contiguous accesses along `axis` start, and its guards change, only
/// at multiples of `lanes`. Only symbolic sizes and strides are rounded. A stride that may be 0 or
/// 1, because of broadcasting, is assumed to be 1.
Stage assume_aligned(Stage stage, std::span<const Buffer> buffers, const Index& axis, int lanes,
                     Guard& assumed);

}  // namespace braze
