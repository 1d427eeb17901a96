#include "frontend/ops/diagonals.h"

#include "braze/ops.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "ir/diagnostics.h"

namespace braze {

Value diagonal_numbers(const Value& x) {
  const Value row = positions(x, -2);
  return positions(x, -1) - row;
}

Value triangle(const Value& x, const Operand& k, bool keeps_upper) {
  const Value number = diagonal_numbers(x);
  return where(keeps_upper ? greater_equal(number, k) : less_equal(number, k), x, 0);
}

Value diagonal(const Value& x, int first, int second, int64_t k) {
  if (first == second) refuse("a diagonal needs two axes, but axis {} is named twice", first);
  const Value corner = slice_between(x, k < 0 ? first : second, max(k, -Index(k)), INT64_MAX);
  const Index length = min(corner.dim(first), corner.dim(second));
  Shape shape;
  std::vector<Subscript> subscripts;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_paired = axis == first || axis == second;
    subscripts.emplace_back(is_paired ? x.rank() - 2 : static_cast<int>(shape.size()));
    if (!is_paired) shape.push_back(x.dim(axis));
  }
  shape.push_back(length);
  return gather(corner, subscripts, shape);
}

Value on_diagonal(const Value& x, int64_t k, const Operand& fill) {
  const Value row = pad(x, -1, max(k, Index(0)), max(-Index(k), 0));
  Shape shape = row.shape();
  shape.push_back(row.dim(-1));
  const Value rows = broadcast_to(unsqueeze(row, {-2}), shape);
  return where(equal(diagonal_numbers(rows), k), rows, fill);
}

}  // namespace braze
