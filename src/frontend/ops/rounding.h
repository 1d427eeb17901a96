#pragma once

// Where a composite rounds. One operator of a model computes halves in float32, may fuse a product
// with a sum, and rounds once, at its end. docs/numerics.md has the rules.

#include <limits>

#include "braze/ops.h"
#include "frontend/builder/builder.h"
#include "ir/dtype.h"

namespace braze {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// `x` in its arithmetic type: a half becomes float32, and any other dtype stays.
Value widen(const Value& x);
/// An operator's wide result, as the `dtype` that the operator gives. Unlike `cast`, this rounds to
/// a half only where the result is stored.
Value narrow(const Value& x, DType dtype);
/// A cast that the model itself wrote, which always rounds.
Value explicit_cast(const Value& x, DType dtype);
/// `a * b + c` as one operator, so that a target with an FMA rounds it once.
Value multiply_add(const Value& a, const Value& b, const Value& c);

/// `formula(x)` as one operator, which computes halves in float32.
template <typename Formula>
Value rounded_once(const Value& x, Formula formula) {
  const Builder::OneOperator scope(Builder::of(x));
  return cast(formula(widen(x)), x.dtype());
}

}  // namespace braze
