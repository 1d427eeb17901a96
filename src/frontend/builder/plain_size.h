#pragma once

#include "ir/index/index.h"

namespace braze {

/// `size` in fewer atoms, if a search finds a way. Pieces that were cut from an axis add up to the
/// likes of `min(T, 1) + max(T - 1, 0)`; unless that becomes T again, the expression doubles in
/// length with each layer.
Index plain_size(Index size);

}  // namespace braze
