// Casts from and to halves go by way of float32, in integer instructions where the target has no
// others. They round to the nearest, ties to even, and keep subnormals, infinities and NaN.

#include "lowering/math/floats.h"
#include "lowering/math/functions.h"

namespace braze::math {
namespace {

constexpr int kHalfSign = 0x8000;
constexpr int kFloat16Infinity = 0x7c00;
constexpr int kFloat16NaN = 0x7e00;
constexpr int kFloat16MinNormal = 0x0400;
constexpr int kBFloat16NaN = 0x7fc0;
/// How many more fraction bits float32 has than float16.
constexpr int kFloat16Gap = 13;
/// The difference of their exponent biases, in float32's exponent field.
constexpr int kFloat16Rebias = (127 - 15) << 23;

/// `bits / 2^count`, to the nearest, ties to even.
Expr shift_rounding(const Expr& bits, int count) {
  return (bits + ((1 << (count - 1)) - 1) + (bits >> count & 1)) >> count;
}

// The halves' bits are in the low part of an int32.

Expr decode_bfloat16(const Expr& bits) { return bitcast(bits << 16, DType::F32); }

Expr encode_bfloat16(const Expr& x) {
  return select(equal(x, x), shift_rounding(bits_of(x), 16), kBFloat16NaN);
}

Expr decode_float16(const Expr& bits) {
  const Expr magnitude = bits & (kHalfSign - 1);
  const Expr normal = (magnitude << kFloat16Gap) + kFloat16Rebias;
  // Rebiasing again takes float16's highest exponent to float32's.
  const Expr large = select(less(magnitude, kFloat16Infinity), normal, normal + kFloat16Rebias);
  const Expr subnormal = bits_of(cast(magnitude, DType::F32) * 0x1p-24);
  const Expr value = select(less(magnitude, kFloat16MinNormal), subnormal, large);
  return bitcast(value | (bits & kHalfSign) << 16, DType::F32);
}

Expr encode_float16(const Expr& x) {
  const Expr magnitude = at_most(abs(x), 0x1p16);
  const Expr normal = shift_rounding(bits_of(magnitude) - kFloat16Rebias, kFloat16Gap);
  // Just above 1/2, float32's last place is that of float16's subnormals: the addition rounds.
  const Expr subnormal = bits_of(magnitude + 0.5) & (kHalfSign - 1);
  const Expr value = select(less(magnitude, 0x1p-14), subnormal, normal);
  return select(equal(x, x), value, kFloat16NaN) | (bits_of(x) >> 16 & kHalfSign);
}

bool has_instruction(DType half, const Target& target) {
  return half == DType::F16 && target.has_f16_casts;
}

Expr to_float32(const Expr& x, const Target& target) {
  if (!is_half(x->dtype) || has_instruction(x->dtype, target)) return cast(x, DType::F32);
  const Expr bits = cast(bitcast(x, DType::U16), DType::I32);
  return x->dtype == DType::F16 ? decode_float16(bits) : decode_bfloat16(bits);
}

Expr from_float32(const Expr& x, DType dtype, const Target& target) {
  if (!is_half(dtype) || has_instruction(dtype, target)) return cast(x, dtype);
  const Expr bits = dtype == DType::F16 ? encode_float16(x) : encode_bfloat16(x);
  return bitcast(cast(bits, DType::U16), dtype);
}

}  // namespace

Expr half_cast(const Expr& x, DType dtype, const Target& target) {
  return from_float32(to_float32(x, target), dtype, target);
}

}  // namespace braze::math
