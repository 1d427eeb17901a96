#pragma once

#include <optional>

#include "ir/kernel/kernel.h"

namespace braze {

/// A contraction's row axis moves only its left operand, and its column axis only its right one.
struct ProductAxes {
  std::optional<Index> row;
  std::optional<Index> column;
};

/// Where several axes qualify, takes the one along which the `output` offset moves least.
ProductAxes find_product_axes(const Stage& product, const Index& output);

}  // namespace braze
