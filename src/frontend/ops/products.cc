#include "frontend/ops/products.h"

#include "frontend/ops/arithmetic.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

Shape batch_of(const Value& matrices) {
  Shape shape = matrices.shape();
  shape.resize(shape.size() - 2);
  return shape;
}

Value with_batch(const Value& matrices, Shape batch) {
  batch.insert(batch.end(), {matrices.dim(-2), matrices.dim(-1)});
  return broadcast_to(matrices, batch);
}

}  // namespace

Value matmul(const Value& a, const Value& b) {
  if (a.rank() == 0 || b.rank() == 0) refuse("a matrix product cannot take a scalar");
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, {1})), {-1});
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, {0}), b), {-2});
  // One matrix serves every row of `a`, so there is no batch to broadcast it over.
  if (b.rank() == 2) return dot(a, b);
  const Shape batch = broadcast_shapes(Builder::of(a), batch_of(a), batch_of(b));
  const Value left = with_batch(a, batch);
  return dot(left, with_batch(b, batch));
}

Value gemm(const Value& a, const Value& b, const std::optional<Value>& c, const Operand& alpha,
           const Operand& beta) {
  return rounded_once(matmul(a, b), [&](const Value& sums) {
    Value y = scaled(sums, alpha);
    if (!c || is_number(beta, 0)) return y;
    return y + broadcast_to(scaled(widen(*c), beta), y.shape());
  });
}

Value transposed_if(const Value& x, bool transposes) {
  return transposes && x.rank() >= 2 ? swap_axes(x, -2, -1) : x;
}

}  // namespace braze
