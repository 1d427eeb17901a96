#include "frontend/importers/onnx/quantization.h"

#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze::onnx {

Value spread_blocks(const Value& x, const Value& parameter, int axis, int64_t block) {
  Shape expected = x.shape();
  expected[axis] = ceil_div(x.dim(axis), block);
  require_shape(parameter, expected,
                fmt::format("a scale or zero point for axis {} of {}", axis, to_string(x.shape())));
  expected.insert(expected.begin() + axis + 1, block);
  const Value blocks = broadcast_to(unsqueeze(parameter, {axis + 1}), expected);
  return slice(reshape_axes(blocks, axis, axis + 2, {expected[axis] * block}), axis, 0,
               x.dim(axis));
}

Value lined_up(const Value& parameter, int after) {
  if (product(parameter.shape()) == 1) return reshape(parameter, {});
  return parameter.rank() == 1 ? append_axes(parameter, after) : parameter;
}

Value saturated(const Value& steps, const Value& zero, DType dtype, std::optional<int> bits) {
  if (!is_integer(dtype) || size_of(dtype) > 2)
    refuse("it quantises to integers of 8 or 16 bits, not to {}", name_of(dtype));
  const int levels = 1 << bits.value_or(8 * size_of(dtype));
  const int lowest = is_unsigned(dtype) ? 0 : -levels / 2;
  const Value whole = round(widen(steps));
  return cast(clamp(whole + cast(zero, whole.dtype()), lowest, lowest + levels - 1), dtype);
}

Value centred(Call& call, int position, int zero_position, int after) {
  const Value given = call.input(position);
  if (!is_integer(given.dtype())) {
    refuse("input {} must hold integers, not {}", position, name_of(given.dtype()));
  }
  const Value x = cast(given, DType::I32);
  const auto zero = call.optional_input(zero_position);
  return zero ? x - broadcast_to(lined_up(cast(*zero, DType::I32), after), x.shape()) : x;
}

Quantized dynamically_quantized(const Value& x) {
  // Each row's extremes come first, so that the kernel which computes the row can find them.
  const auto extreme = [&](auto fold) {
    const Value of_rows = x.rank() > 1 ? fold(x, {-1}) : x;
    return reshape(fold(of_rows, axis_range(0, x.rank())), {});
  };
  const Value low = minimum(extreme(reduce_min), 0);
  const Value range = maximum(extreme(reduce_max), 0) - low;
  const Value scale = where(equal(range, 0), 1, range / 255);
  const Value zero = saturated(-low / scale, size_scalar(x, 0), DType::U8);
  return {saturated(x / scale, zero, DType::U8), scale, zero};
}

}  // namespace braze::onnx
