// Each run draws new numbers. They are not onnxruntime's, even with a seed.

#include <bit>

#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/random.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

Value normal(Call& call, const Shape& shape, DType dtype) {
  const Value bits = random_bits_for(call, shape);
  // A float32 takes only the low half of its bits.
  const Value more_bits = dtype == DType::F64 ? random_bits_for(call, shape) : bits >> 32;
  return cast(random_normal(bits, more_bits, dtype) * call.real("scale", 1) + call.real("mean", 0),
              dtype);
}

Value uniform(Call& call, const Shape& shape, DType dtype) {
  const auto end = [&](std::string_view name, double fallback) {
    return call.builder().real_scalar(DType::F64, call.real(name, fallback));
  };
  return cast(random_uniform(random_bits_for(call, shape), dtype, end("low", 0), end("high", 1)),
              dtype);
}

template <Value (*Draw)(Call&, const Shape&, DType)>
Value of_shape(Call& call) {
  const auto* sizes = call.find<std::vector<int64_t>>("shape");
  if (sizes == nullptr) refuse("attribute 'shape' is missing");
  return Draw(call, {sizes->begin(), sizes->end()}, call.dtype("dtype").value_or(DType::F32));
}

template <Value (*Draw)(Call&, const Shape&, DType)>
Value like_input(Call& call) {
  const Value x = call.input(0);
  return Draw(call, x.shape(), call.dtype("dtype").value_or(x.dtype()));
}

Value coin_flips(Call& call) {
  const Value chance = call.input(0);
  return cast(bernoulli(random_bits_for(call, chance.shape()), chance),
              call.dtype("dtype").value_or(chance.dtype()));
}

Value multinomial(Call& call) {
  const Value logits = widen(call.input(0));
  if (logits.rank() != 2) refuse("the input must be a matrix, not {}", type_of(logits));
  const Value running = cumulative_sum(exp(logits - reduce_max(logits, {1})), 1);
  const Value total = reduce_max(running, {1});
  const Value bits = random_bits_for(call, {logits.dim(0), call.integer("sample_size", 1)});
  const Value mark = unsqueeze(random_fraction(bits, logits.dtype()) * total, {2});
  // A class is passed only if some weight is left after it, however the product above has rounded.
  const Value passed =
      less_equal(unsqueeze(running, {1}), mark) & unsqueeze(less(running, total), {1});
  return cast(squeeze(reduce_sum(cast(passed, DType::I64), {2}), {2}),
              call.dtype("dtype").value_or(DType::I32));
}

constexpr Operator kOperators[] = {
    {"Bernoulli", coin_flips},
    {"Multinomial", multinomial},
    {"RandomNormal", of_shape<normal>},
    {"RandomNormalLike", like_input<normal>},
    {"RandomUniform", of_shape<uniform>},
    {"RandomUniformLike", like_input<uniform>},
};

}  // namespace

Value random_bits_for(Call& call, const Shape& shape) {
  const float* seed = call.find<float>("seed");
  return random_field(
      fresh_key(call.builder(), seed != nullptr
                                    ? std::optional<int64_t>(std::bit_cast<uint32_t>(*seed))
                                    : std::nullopt),
      shape);
}

std::span<const Operator> random_operators() { return kOperators; }

}  // namespace braze::onnx
