#include "ir/kernel/product_axes.h"

#include <cmath>

#include "ir/kernel/estimate.h"

namespace braze {

ProductAxes find_product_axes(const Stage& product, const Index& output) {
  const auto step = [&](const Index& axis) {
    return std::abs(estimate(coefficient_of(output, axis).value_or(INT32_MAX)));
  };
  ProductAxes found;
  for (const Index& axis : product.axes) {
    const bool left = mentions(product.value[0], axis);
    std::optional<Index>& best = left ? found.row : found.column;
    if (left != mentions(product.value[1], axis) && (!best || step(axis) < step(*best)))
      best = axis;
  }
  return found;
}

}  // namespace braze
