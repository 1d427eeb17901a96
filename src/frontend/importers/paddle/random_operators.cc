// Random numbers and dropout. The distributions match Paddle's, but the numbers drawn do not.

#include "frontend/importers/paddle/operators.h"
#include "frontend/ops/random.h"
#include "frontend/ops/rounding.h"

namespace braze::paddle {
namespace {

Value uniform(Call& call) {
  const DType dtype = call.dtype("dtype");
  const Value bits = call.draw_bits(call.sizes(0), call.integer("seed"));
  const Value low = call.scalar(1, arithmetic_type(dtype));
  return cast(random_uniform(bits, dtype, low, call.scalar(2, low.dtype())), dtype);
}

Value gaussian(Call& call) {
  const DType dtype = call.dtype("dtype");
  const auto draw = [&] { return call.draw_bits(call.sizes(0), call.integer("seed")); };
  const Value bits = draw();
  return cast(random_normal(bits, draw(), dtype) * call.real("std") + call.real("mean"), dtype);
}

Value randint(Call& call) {
  const int64_t low = call.integer("low");
  const int64_t high = call.integer("high");
  if (low >= high) refuse("there is no integer from {} up to {}", low, high);
  const Value bits = call.draw_bits(call.sizes(0), 0);
  const Value first = call.builder().integer_scalar(DType::I64, low);
  return cast(random_integer(bits, first, call.builder().integer_scalar(DType::I64, high)),
              call.dtype("dtype"));
}

Value trials(Call& call) {
  const Value chance = call.input(0);
  return cast(bernoulli(call.draw_bits(chance.shape(), 0), chance), chance.dtype());
}

/// The result, and a uint8 mask of what it kept.
Values drop(Call& call) {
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
  // With "fix_seed" even 0 is a fixed seed. `draw_bits` reads 0 as none, so -1 stands in for it.
  const Value kept =
      dropout_mask(call.draw_bits(x.shape(), is_fixed ? (seed == 0 ? -1 : seed) : 0), rate);
  return {upscales ? dropout(x, kept, rate, false) : where(kept, x, 0), cast(kept, DType::U8)};
}

/// The result, and the slopes that it used.
Values random_leaky_relu(Call& call) {
  const Value given = call.input(0);
  const Value x = widen(given);
  const double low = call.real("lower");
  const double high = call.real("upper");
  const Value share = call.flag("is_test")
                          ? call.constant(x.dtype(), 0.5)
                          : random_fraction(call.draw_bits(x.shape(), 0), x.dtype());
  const Value slopes = where(less(x, 0), low + share * (high - low), 1);
  return {cast(x * slopes, given.dtype()), cast(slopes, given.dtype())};
}

constexpr Operator kOperators[] = {
    {"bernoulli", trials},        {"dropout", drop},
    {"gaussian", gaussian},       {"randint", randint},
    {"rrelu", random_leaky_relu}, {"uniform", uniform},
};

}  // namespace

std::span<const Operator> random_operators() { return kOperators; }

}  // namespace braze::paddle
