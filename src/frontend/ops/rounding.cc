#include "frontend/ops/rounding.h"

namespace braze {

Value widen(const Value& x) { return cast(x, arithmetic_type(x.dtype())); }

Value narrow(const Value& x, DType dtype) {
  const Builder::OneOperator scope(Builder::of(x));
  return cast(x, dtype);
}

Value explicit_cast(const Value& x, DType dtype) {
  return Builder::of(x).as_written([&] { return cast(x, dtype); });
}

Value multiply_add(const Value& a, const Value& b, const Value& c) {
  const Builder::OneOperator scope(Builder::of(a));
  // Broadcast `a` first: a broadcast between the product and the sum would prevent the FMA.
  const Value full = broadcast_to(a, broadcast_shapes(Builder::of(a), a.shape(), c.shape()));
  return full * b + c;
}

}  // namespace braze
