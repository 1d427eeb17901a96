#pragma once

#include <functional>
#include <vector>

#include "ir/loops/loops.h"

namespace braze {

/// The loops that sort one row. `key` is an unsigned function of the variable `along`, and
/// `store_place` stores the position of the row's element of rank `along`. The locals that the
/// loops need are added to `buffers`.
Block radix_sort(const Index& along, const Expr& key, const std::function<Store(Expr)>& store_place,
                 std::vector<Buffer>& buffers);

}  // namespace braze
