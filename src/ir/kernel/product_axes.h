#pragma once

// Finds which axes of a contraction are the rows and the columns of its matrix product.

#include <optional>

#include "ir/kernel/kernel.h"

namespace braze {

/// Only a contraction's left operand varies along `row`, and only its right one along `column`.
struct ProductAxes {
  std::optional<Index> row;
  std::optional<Index> column;
};

/// If several axes qualify, picks the one with the smallest stride in the offset `output`.
ProductAxes find_product_axes(const Stage& product, const Index& output);

}  // namespace braze
