#pragma once

// What the quantised operators share.

#include "frontend/importers/onnx/call.h"

namespace braze::onnx {

/// A scale or a zero point that has a value for each `block` along `axis`, in the shape of `x`.
Value spread_blocks(const Value& x, const Value& parameter, int axis, int64_t block);

/// A scale or zero point, shaped to broadcast. A vector gets `after` trailing axes of size 1.
Value lined_up(const Value& parameter, int after);

/// `round(steps) + zero`, clamped to the range of the integer `dtype`, or of its low `bits`.
Value saturated(const Value& steps, const Value& zero, DType dtype, std::optional<int> bits = {});

/// The input at `position` minus the zero point at `zero_position`, as int32. `after` is as for
/// `lined_up`.
Value centred(Call& call, int position, int zero_position, int after);

struct Quantized {
  Value steps;
  Value scale;
  Value zero;
};

/// `x` as uint8, whose range just covers its elements and 0.
Quantized dynamically_quantized(const Value& x);

}  // namespace braze::onnx
