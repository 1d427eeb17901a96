#include "frontend/importers/onnx/narrow_types.h"

#include <algorithm>
#include <cmath>

#include "frontend/builder/builder.h"
#include "frontend/builder/private_primitives.h"
#include "frontend/ops/arithmetic.h"
#include "frontend/ops/bit_patterns.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"
#include "ir/dtype.h"

namespace braze::onnx {
namespace {

using enum NumberKind;
constexpr NarrowType kTypes[] = {
    {"float8e4m3fn", 17, 8, Float, 3, 7, 448},
    {"float8e4m3fnuz", 18, 8, Float, 3, 8, 240, false, true},
    {"float8e5m2", 19, 8, Float, 2, 15, 57344, true},
    {"float8e5m2fnuz", 20, 8, Float, 2, 16, 57344, false, true},
    {"uint4", 21, 4, Unsigned},
    {"int4", 22, 4, Signed},
    {"float4e2m1", 23, 4, Float, 1, 1, 6},
    {"float8e8m0", 24, 8, Float, 0, 127},
    {"uint2", 25, 2, Unsigned},
    {"int2", 26, 2, Signed},
};

/// float8e8m0 has no sign, no fraction and no zero.
bool is_only_exponent(const NarrowType& type) { return type.fraction_bits == 0; }

/// 2 to the power of the int32 `exponent`, which is from 0 to 30.
Value power_of_two(const Value& exponent) { return cast(1 << exponent, DType::F32); }

Value float_of(const Value& bytes, const NarrowType& type) {
  const Value code = cast(bytes, DType::I32);
  if (is_only_exponent(type))
    return where(equal(code, UINT8_MAX), NAN, pow(2, cast(code - type.bias, DType::F32)));
  const int sign = 1 << (type.bits - 1);
  const int one = 1 << type.fraction_bits;
  // A subnormal has the scale of the least exponent, and no leading 1.
  const Value steps = maximum((code & (sign - 1)) >> type.fraction_bits, 1) - 1;
  const Value significand = (code & (sign - 1)) - (steps << type.fraction_bits);
  Value size = cast(significand, DType::F32) * power_of_two(steps) *
               std::ldexp(1.0, 1 - type.bias - type.fraction_bits);
  const Value beyond = where(equal(significand, one), type.has_infinity ? kInfinity : NAN,
                             filled(size, size.shape(), NAN));
  if (type.bits == 8 && !type.has_one_zero) size = where(greater(size, type.largest), beyond, size);
  const Value number = where(less(code, sign), size, -size);
  return type.has_one_zero ? where(equal(code, sign), NAN, number) : number;
}

/// The uint8 bits of the float32 `x`, which `rounded_to` has made a value of `type`.
Value bits_in(const NarrowType& type, const Value& x) {
  const int sign = 1 << (type.bits - 1);
  // Infinity is the code after the largest number's. In every type that has a -0, all ones is NaN.
  const int infinity = sign - (1 << type.fraction_bits);
  Value size = magnitude_bits(abs(x), type.fraction_bits, type.bias);
  if (type.has_infinity) size = minimum(size, infinity);
  const Value number = size | cast(is_negative(x), DType::I32) * sign;
  return cast(where(is_nan(x), type.has_one_zero ? sign : sign - 1, number), DType::U8);
}

/// The float8e8m0 code for the magnitude of `x`. In float64, its whole range is normal.
Value exponent_code(const NarrowType& type, const Value& x, bool saturates,
                    std::string_view rounding) {
  constexpr int kFractionBits = 52;
  constexpr int kBias = 1023;
  constexpr int64_t kOne = int64_t{1} << kFractionBits;
  const Value size = abs(cast(x, DType::F64));
  const Value limited = clamp(size, std::ldexp(1.0, -type.bias), std::ldexp(1.0, type.bias));
  const int64_t carry = rounding == "up" ? kOne - 1 : rounding == "nearest" ? kOne / 2 : 0;
  const Value code = ((bits_of(limited) + carry) >> kFractionBits) - (kBias - type.bias);
  return cast(where(saturates ? is_nan(size) : not_equal(size, limited), UINT8_MAX, code),
              DType::U8);
}

/// An integer wraps. ONNX leaves a float out of range undefined: it gives 0, as in ml_dtypes.
Value integer_code(const NarrowType& type, const Value& x) {
  if (!is_float(x.dtype())) return codes_from_bytes(cast(x, DType::U8), type);
  const int levels = 1 << type.bits;
  const int lowest = type.kind == Signed ? -levels / 2 : 0;
  return cast(where(greater(x, lowest - 1) & less(x, lowest + levels), x, 0), type.code_type());
}

/// The constant `codes` plus `offset`, read from bytes that each hold neighbours along `axis`.
Value through_packing(const Value& codes, int bits, int offset, int axis) {
  Builder& builder = Builder::of(codes);
  const Tensor source = builder.node(codes).tensor;
  const int fields = 8 / bits;
  const int64_t stride = Polynomial::offset(product(sizes_from(codes, axis + 1)));
  std::vector<int64_t> shape = source.shape();
  shape[axis] /= fields;
  const Tensor packed(DType::U8, shape);
  const auto* from = reinterpret_cast<const uint8_t*>(source.bytes().data());
  for (auto to = packed.elements<uint8_t>(); !to.empty(); to = to.subspan(stride)) {
    std::ranges::fill(to.first(stride), 0);
    for (int shift = 0; shift < 8; shift += bits) {
      for (uint8_t& byte : to.first(stride))
        byte |= static_cast<uint8_t>(*from++ + offset) << shift;
    }
  }
  return merge_axes(fields_of(builder.constant(packed), bits, axis + 1), axis, axis + 2);
}

}  // namespace

const NarrowType* find_narrow_type(int64_t number) {
  const auto* found = std::ranges::find(kTypes, number, &NarrowType::number);
  return found == std::end(kTypes) ? nullptr : found;
}

Tensor unpacked(const Tensor& packed, int bits, DType dtype, std::vector<int64_t> shape) {
  Tensor codes(dtype, std::move(shape));
  const int mask = (1 << bits) - 1;
  const int sign = is_signed(dtype) ? 1 << (bits - 1) : 0;
  const auto from = packed.elements<uint8_t>();
  size_t bit = 0;
  for (std::byte& code : codes.bytes()) {
    code = static_cast<std::byte>(((from[bit / 8] >> bit % 8 & mask) ^ sign) - sign);
    bit += bits;
  }
  return codes;
}

Value fields_of(const Value& bytes, int bits, int axis) {
  Value whole = unsqueeze(bytes, {axis});
  if (bits == 8) return whole;
  const Value shifts = cast(Builder::of(bytes).iota(8 / bits) * bits, DType::U8);
  return whole >> append_axes(shifts, whole.rank() - axis - 1) & ((1 << bits) - 1);
}

Value decoded(const Value& codes, const NarrowType& type, int axis) {
  constexpr int64_t kSmallestWeight = 4096;
  if (is_float(codes.dtype())) return codes;
  Value numbers = codes;
  if (type.bits < 8 && Builder::of(codes).node(codes).tensor.size() >= kSmallestWeight &&
      codes.dim(axis) % (8 / type.bits) == 0) {
    const int offset = type.kind == Signed ? 1 << (type.bits - 1) : 0;
    numbers = through_packing(codes, type.bits, offset, axis);
    if (offset != 0) numbers = cast(numbers, DType::I8) - offset;
  }
  return type.kind == Float ? float_of(numbers, type) : numbers;
}

Value rounded_to(const NarrowType& type, const Value& x, bool saturates) {
  if (type.kind != Float || is_only_exponent(type))
    refuse("element type {} is not supported as this result", type.name);
  const Value wide = x.dtype() == DType::F64 ? x : cast(x, DType::F32);
  Value limited = saturates || type.bits < 8 ? clamp(wide, -type.largest, type.largest) : wide;
  // float4e2m1 has no NaN.
  if (type.bits < 8) limited = where(is_nan(wide), -0.0, limited);
  const int least = 1 - type.bias;
  const Value exponent = (bits_of(cast(limited, DType::F32)) >> 23 & UINT8_MAX) - 127;
  const Value step = power_of_two(clamp(exponent, least, std::ilogb(type.largest)) - least) *
                     std::ldexp(1.0, least - type.fraction_bits);
  // A float64 stays one until here, so that it rounds once.
  const Value nearest = cast(round(limited / cast(step, wide.dtype())), DType::F32) * step;
  const Value inside = where(greater(abs(nearest), type.largest),
                             nearest * (type.has_infinity ? kInfinity : NAN), nearest);
  return type.has_one_zero ? where(equal(inside, 0), 0, inside) : inside;
}

Value converted_to(const NarrowType& type, const Value& x, bool saturates,
                   std::string_view rounding) {
  if (type.kind != Float) return integer_code(type, x);
  return is_only_exponent(type) ? exponent_code(type, x, saturates, rounding)
                                : rounded_to(type, x, saturates);
}

Value codes_from_bytes(const Value& bytes, const NarrowType& type) {
  if (type.bits == 8) return bytes;
  Value low = bytes & ((1 << type.bits) - 1);
  if (type.kind != Signed) return low;
  const int sign = 1 << (type.bits - 1);
  return cast(low ^ sign, DType::I8) - sign;
}

Value bytes_from_codes(const Value& codes, const NarrowType& type) {
  if (is_float(codes.dtype())) return bits_in(type, codes);
  return type.kind == Signed ? cast(codes, DType::U8) & ((1 << type.bits) - 1) : codes;
}

}  // namespace braze::onnx
