#pragma once

// Random distributions. Each is a function of uint64 random bits, so it fuses like any elementwise
// work, and no schedule or thread count changes its numbers.

#include <optional>

#include "braze/ops.h"

namespace braze {

/// Random bits for each element of `shape`. They follow from the uint64 scalar `key` alone.
Value random_field(const Value& key, const Shape& shape);

/// A key that differs between calls, between the steps of a loop, and between runs. With a `seed`,
/// an executable that is loaded again repeats its runs' keys.
Value fresh_key(Builder& builder, std::optional<int64_t> seed);

// The float distributions return `arithmetic_type(dtype)`, which is float32 for a half.

/// Uniform in [0, 1), with only as many digits as `dtype` holds, so that none rounds up to 1.
Value random_fraction(const Value& bits, DType dtype);
/// Uniform from `low` up to `high`.
Value random_uniform(const Value& bits, DType dtype, const Value& low, const Value& high);
/// The standard normal distribution, from two fields of bits.
Value random_normal(const Value& bits, const Value& more_bits, DType dtype);
/// An int64 from `low` up to, but not including, `high`.
Value random_integer(const Value& bits, const Value& low, const Value& high);
/// True with the probability `chance`.
Value bernoulli(const Value& bits, const Value& chance);

/// Which elements a dropout of this `rate` keeps.
Value dropout_mask(const Value& bits, const Value& rate);
/// `x / (1 - rate)` where it is `kept`, and otherwise 0. If `multiplies`, a dropped element is
/// multiplied by 0, so NaN stays NaN.
Value dropout(const Value& x, const Value& kept, const Value& rate, bool multiplies);

}  // namespace braze
