#pragma once

// Assumptions are written into the indices: a size N that is taken to be a multiple of 4 becomes
// 4*(N/4). The algebra then proves every alignment that follows, and no later pass needs telling.
// What has to hold for the new indices to equal the old is added to `assumed`.

#include "ir/kernel/kernel.h"

namespace braze {

/// `size` as an evident multiple of `factor`. A number is left as it is.
Index assume_multiple(const Index& size, int factor, Guard& assumed);

/// `stage`, with accesses that walk along `axis` starting, and its guards changing, only at
/// multiples of `lanes`, as far as symbols decide that. A size that may broadcast is taken not to.
Stage assume_aligned(Stage stage, std::span<const Buffer> buffers, const Index& axis, int lanes,
                     Guard& assumed);

}  // namespace braze
