// Random numbers and dropout. They have Paddle's distributions, and not its very numbers.

#include <numbers>

#include "frontend/importers/paddle/operators.h"

namespace braze::paddle {
namespace {

/// Uniform in [0, 1), with only as many bits as `dtype` holds, so that none rounds up to 1. It has
/// the type that arithmetic on `dtype` is done in.
Value unit(Call& call, const Shape& shape, DType dtype, int64_t fixed_seed) {
  if (!is_float(dtype)) refuse("it draws only floats, not {}", name_of(dtype));
  const Value bits = call.draw_bits(shape, fixed_seed);
  if (dtype == DType::F64) return cast(cast(bits >> 11, DType::I64), dtype) * 0x1p-53;
  const int precision = dtype == DType::F32 ? 24 : dtype == DType::F16 ? 11 : 8;
  const Value whole = cast(cast(bits, DType::U32) >> (32 - precision), DType::I32);
  return cast(whole, DType::F32) * (1.0 / (1 << precision));
}

Value uniform(Call& call) {
  const DType dtype = call.dtype("dtype");
  const Value fraction = unit(call, call.sizes(0), dtype, call.integer("seed"));
  const Value low = call.scalar(1, fraction.dtype());
  return cast(low + fraction * (call.scalar(2, fraction.dtype()) - low), dtype);
}

/// By Box and Muller's transform.
Value gaussian(Call& call) {
  const DType dtype = call.dtype("dtype");
  const auto draw = [&] {
    return unit(call, call.sizes(0), arithmetic_type(dtype), call.integer("seed"));
  };
  const Value radius = sqrt(-2 * log(1 - draw()));
  const Value normal = radius * cos(draw() * (2 * std::numbers::pi));
  return cast(normal * call.real("std") + call.real("mean"), dtype);
}

Value randint(Call& call) {
  const int64_t low = call.integer("low");
  const int64_t high = call.integer("high");
  if (low >= high) refuse("there is no integer from {} up to {}", low, high);
  const uint64_t count = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  return cast(call.draw_bits(call.sizes(0), 0) % count + low, call.dtype("dtype"));
}

Value bernoulli(Call& call) {
  const Value chance = call.input(0);
  const Value drawn = unit(call, chance.shape(), arithmetic_type(chance.dtype()), 0);
  return cast(less(drawn, widen(chance)), chance.dtype());
}

/// The result, and a uint8 mask of what it kept.
Values dropout(Call& call) {
  const Value x = call.input(0);
  const Value rate = call.scalar(2, DType::F32);
  const bool upscales =
      call.choice("mode", {"upscale_in_train", "downgrade_in_infer"}) == "upscale_in_train";
  const int64_t seed = call.integer("seed");
  const bool is_fixed = call.flag("fix_seed");
  if (call.flag("is_test")) {
    const auto downgraded = [&](const Value& v) { return v * cast(1 - rate, v.dtype()); };
    return {upscales ? x : rounded_once(x, downgraded),
            broadcast_to(call.constant(DType::U8, 1), x.shape())};
  }
  // Here even a seed of 0 can be fixed.
  const Value kept = survivors(call, x.shape(), rate, is_fixed ? (seed == 0 ? -1 : seed) : 0);
  return {upscales ? upscaled(x, kept, rate) : where(kept, x, 0), cast(kept, DType::U8)};
}

/// The result, and the slopes that it used.
Values random_leaky_relu(Call& call) {
  const Value given = call.input(0);
  const Value x = widen(given);
  const double low = call.real("lower");
  const double high = call.real("upper");
  const Value share =
      call.flag("is_test") ? call.constant(x.dtype(), 0.5) : unit(call, x.shape(), x.dtype(), 0);
  const Value slopes = where(less(x, 0), low + share * (high - low), 1);
  return {cast(x * slopes, given.dtype()), cast(slopes, given.dtype())};
}

constexpr Operator kOperators[] = {
    {"bernoulli", bernoulli}, {"dropout", dropout},         {"gaussian", gaussian},
    {"randint", randint},     {"rrelu", random_leaky_relu}, {"uniform", uniform},
};

}  // namespace

Value survivors(Call& call, const Shape& shape, const Value& rate, int64_t fixed_seed) {
  return greater_equal(unit(call, shape, DType::F32, fixed_seed), rate);
}

Value upscaled(const Value& x, const Value& kept, const Value& rate) {
  return rounded_once(x, [&](const Value& v) {
    const Value share = cast(1 - rate, v.dtype());
    return where(kept, v * where(equal(share, 0), 0, 1 / share), 0);
  });
}

std::span<const Operator> random_operators() { return kOperators; }

}  // namespace braze::paddle
