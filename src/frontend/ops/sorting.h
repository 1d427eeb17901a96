#pragma once

#include "braze/ops.h"
#include "frontend/ops/indexing.h"
#include "ir/index/index.h"

namespace braze {

/// The first `count` elements along `axis`, in sorted order. Equal elements keep their order, and
/// NaN is the greatest.
Picked first_in_order(const Value& x, int axis, const Index& count, bool descending);

}  // namespace braze
