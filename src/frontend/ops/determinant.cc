#include "frontend/ops/determinant.h"

#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "ir/undecided.h"

namespace braze {
namespace {

constexpr int64_t kLargestSide = 32;

// Each formula keeps the matrix's two axes, with size 1.

/// For a side of up to 3.
Value by_cofactors(const Value& x, int64_t side) {
  if (side == 0) return reduce_prod(x, {-2, -1});
  if (side == 1) return x;
  const auto at = [&](int row, int column) { return slice(slice(x, -2, row, 1), -1, column, 1); };
  const auto minor_of = [&](int row, int left, int right) {
    return at(row, left) * at(row + 1, right) - at(row, right) * at(row + 1, left);
  };
  if (side == 2) return minor_of(0, 0, 1);
  return at(0, 0) * minor_of(1, 1, 2) - at(0, 1) * minor_of(1, 0, 2) + at(0, 2) * minor_of(1, 0, 1);
}

/// Gaussian elimination, with partial pivoting.
Value by_elimination(const Value& x, int64_t side) {
  if (side <= 1) return x;
  const Value chosen = argmax(abs(slice(x, -1, 0, 1)), -2);
  const Value top = slice(x, -2, 0, 1);
  const Value row = take_along_axis(x, broadcast_to(chosen, top.shape()), -2);
  const Value pivot = slice(row, -1, 0, 1);
  const Value below = slice(where(equal(positions(x, -2), chosen), top, x), -2, 1, side - 1);
  const Value factors = slice(below, -1, 0, 1) / where(equal(pivot, 0), 1, pivot);
  return where(equal(chosen, 0), pivot, -pivot) *
         by_elimination(slice(below - factors * row, -1, 1, side - 1), side - 1);
}

}  // namespace

Value determinant(const Value& x) {
  if (!is_float(x.dtype()) || x.rank() < 2 ||
      !Builder::of(x).facts().assume_equal(x.dim(-2), x.dim(-1)))
    refuse("it takes square matrices of floats, not {}", type_of(x));
  const auto side = x.dim(-1).constant();
  if (!side || *side > kLargestSide)
    refuse_until_fixed("a matrix's side must be fixed, and at most {}, not {}", kLargestSide,
                       x.dim(-1));
  return rounded_once(x, [&](const Value& v) {
    return squeeze(*side <= 3 ? by_cofactors(v, *side) : by_elimination(v, *side), {-2, -1});
  });
}

}  // namespace braze
