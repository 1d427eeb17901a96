#include "frontend/ops/random.h"

#include <cmath>
#include <numbers>

#include "frontend/builder/builder.h"
#include "frontend/builder/private_primitives.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze {

Value random_field(const Value& key, const Shape& shape) {
  return random_bits(cast(reshape(Builder::of(key).iota(product(shape)), shape), DType::U64), key);
}

Value fresh_key(Builder& builder, std::optional<int64_t> seed) {
  const auto bits_of_size = [&](const Index& e) {
    return cast(builder.sizes({e}, {}), DType::U64);
  };
  std::vector<Index> counters = builder.steps();
  counters.insert(counters.begin(), {builder.next_number(), builder.setting(Setting::RunNumber)});
  Value key = seed ? builder.integer_scalar(DType::U64, *seed)
                   : bits_of_size(builder.setting(Setting::Entropy));
  for (const Index& counter : counters) key = random_bits(bits_of_size(counter), key);
  return key;
}

Value random_fraction(const Value& bits, DType dtype) {
  if (!is_float(dtype)) refuse("it draws only floats, not {}", name_of(dtype));
  const int digits = info(dtype).precision;
  const Value whole = digits < 32 ? cast(cast(bits, DType::U32) >> (32 - digits), DType::I32)
                                  : cast(bits >> (64 - digits), DType::I64);
  return cast(whole, arithmetic_type(dtype)) * std::ldexp(1.0, -digits);
}

Value random_uniform(const Value& bits, DType dtype, const Value& low, const Value& high) {
  const Value fraction = random_fraction(bits, dtype);
  const Value start = cast(low, fraction.dtype());
  return start + fraction * (cast(high, fraction.dtype()) - start);
}

Value random_normal(const Value& bits, const Value& more_bits, DType dtype) {
  // Box and Muller's transform.
  const Value radius = sqrt(-2 * log(1 - random_fraction(bits, arithmetic_type(dtype))));
  return radius * cos(random_fraction(more_bits, radius.dtype()) * (2 * std::numbers::pi));
}

Value random_integer(const Value& bits, const Value& low, const Value& high) {
  const Value first = cast(low, DType::U64);
  return cast(first + bits % (cast(high, DType::U64) - first), DType::I64);
}

Value bernoulli(const Value& bits, const Value& chance) {
  const Value wide = widen(chance);
  return less(random_fraction(bits, wide.dtype()), wide);
}

Value dropout_mask(const Value& bits, const Value& rate) {
  return bernoulli(bits, cast(1 - rate, DType::F32));
}

Value dropout(const Value& x, const Value& kept, const Value& rate, bool multiplies) {
  return rounded_once(x, [&](const Value& v) {
    const Value share = cast(1 - rate, v.dtype() == DType::F64 ? DType::F64 : rate.dtype());
    const Value factor = cast(where(equal(share, 0), 0, 1 / share), v.dtype());
    return multiplies ? v * cast(kept, v.dtype()) * factor : where(kept, v * factor, 0);
  });
}

}  // namespace braze
