#include "ir/kernel/matmul.h"

#include <algorithm>

#include "ir/kernel/estimate.h"
#include "ir/kernel/product_axes.h"

namespace braze {
namespace {

/// An axis of a product. One that is absent counts as having size 1.
using Axis = std::optional<Index>;

Index size_of(const Axis& axis) { return axis ? extent_of(*axis) : 1; }

Expr without_half_cast(const Expr& e) {
  return e.is(Op::Cast) && (is_half(e->dtype) || is_half(e[0]->dtype)) ? e[0] : e;
}

std::optional<Matrices> find_matrices(BufferId buffer, Index offset, const Axis& batch,
                                      const Axis& row, const Axis& column) {
  const auto take_stride = [&](const Axis& axis) {
    if (!axis) return Index(0);
    Index stride = coefficient_of(offset, *axis).value_or(0);
    offset = offset - *axis * stride;
    return stride;
  };
  Matrices found{buffer, 0, take_stride(batch), take_stride(row), take_stride(column)};
  if (!row) found.row_stride = found.column_stride == 1 ? size_of(column) : 1;
  if (!column) found.column_stride = found.row_stride == 1 ? size_of(row) : 1;
  found.offset = offset;
  const Index whole = offset + found.batch_stride + found.row_stride + found.column_stride;
  if (mentions_variables(whole) || (found.row_stride != 1 && found.column_stride != 1))
    return std::nullopt;
  return found;
}

}  // namespace

std::optional<Matmul> find_matmul(const Stage& stage) {
  if (!stage.is_contraction() || stage.reduced.size() != 1) return std::nullopt;
  const Expr left = without_half_cast(stage.value[0]);
  const Expr right = without_half_cast(stage.value[1]);
  for (const Expr& e : {left, right}) {
    if (e->kind != ExprKind::Load || !e->operands.empty() || !e->guard.empty() ||
        !is_float(e->dtype) || e->dtype != left->dtype) {
      return std::nullopt;
    }
  }
  const auto [row, column] = find_product_axes(stage, stage.subscripts[0]);
  Axes others = stage.axes;
  std::erase_if(others, [&](const Index& axis) { return axis == row || axis == column; });
  if (others.size() > 1 || (!row && !column)) return std::nullopt;

  const Axis batch = others.empty() ? Axis() : others[0];
  const Index& depth = stage.reduced[0];
  const auto a =
      find_matrices(static_cast<BufferId>(left->number), left->indices[0], batch, row, depth);
  const auto b =
      find_matrices(static_cast<BufferId>(right->number), right->indices[0], batch, depth, column);
  const auto c = find_matrices(stage.buffer, stage.subscripts[0], batch, row, column);
  if (!a || !b || !c) return std::nullopt;
  return Matmul{left->dtype, size_of(batch), size_of(row), size_of(column), size_of(depth), *a, *b,
                *c};
}

std::optional<Matmul> find_matmul(const Kernel& kernel) {
  if (kernel.stages.size() != 2) return std::nullopt;
  Stage product = kernel.stages[0];
  const Stage& store = kernel.stages[1];
  if (without_half_cast(store.value) != load(product.buffer, product.value->dtype, product.axes))
    return std::nullopt;
  product.buffer = store.buffer;
  product.subscripts = store.subscripts;
  auto matmul = find_matmul(product);
  return matmul && matmul->dtype == store.value->dtype ? matmul : std::nullopt;
}

}  // namespace braze
