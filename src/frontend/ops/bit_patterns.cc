#include "frontend/ops/bit_patterns.h"

#include <algorithm>
#include <cmath>

#include "frontend/builder/private_primitives.h"
#include "frontend/ops/arithmetic.h"
#include "frontend/ops/rounding.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

struct Format {
  int exponent_bits;
  int fraction_bits;

  [[nodiscard]] int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  /// The exponent field of an infinity or a NaN.
  [[nodiscard]] int top() const { return (1 << exponent_bits) - 1; }
  [[nodiscard]] int64_t fraction_mask() const { return (int64_t{1} << fraction_bits) - 1; }
};

constexpr Format kFloat32 = {8, 23};

Format format_of(DType dtype) {
  if (is_half(dtype)) return dtype == DType::F16 ? Format{5, 10} : Format{8, 7};
  return dtype == DType::F32 ? kFloat32 : Format{11, 52};
}

/// An integer whose low bits are those of `x`.
Value as_integer(const Value& x) {
  if (!is_float(x.dtype())) return x;
  if (!is_half(x.dtype())) return bits_of(x);
  const Format format = format_of(x.dtype());
  const Value wide = widen(x);
  const int infinity = format.top() << format.fraction_bits;
  const Value payload =
      bits_of(wide) >> (kFloat32.fraction_bits - format.fraction_bits) & format.fraction_mask();
  const Value number =
      minimum(magnitude_bits(abs(wide), format.fraction_bits, format.bias()), infinity);
  return where(is_nan(wide), payload | infinity, number) | cast(is_negative(wide), DType::I32)
                                                               << 15;
}

Value as_float(const Value& integer, DType dtype) {
  if (!is_half(dtype))
    return from_bits(cast(integer, dtype == DType::F64 ? DType::I64 : DType::I32));
  const Value bits = cast(integer, DType::I32);
  if (dtype == DType::BF16) return cast(from_bits(bits << 16), dtype);
  // In float32's fields, the number is too small by the difference between the two biases.
  const Format format = format_of(dtype);
  const Value moved = (bits & 0x7fff) << (kFloat32.fraction_bits - format.fraction_bits);
  const Value finite = bits_of(from_bits(moved) * std::ldexp(1.0, kFloat32.bias() - format.bias()));
  const Value is_special = equal(moved >> kFloat32.fraction_bits, format.top());
  const Value size = where(is_special, moved | kFloat32.top() << kFloat32.fraction_bits, finite);
  return cast(from_bits(size | (bits & 0x8000) << 16), dtype);
}

}  // namespace

Value bit_cast(const Value& x, DType dtype) {
  if (size_of(x.dtype()) != size_of(dtype))
    refuse("cannot read {} as {}, which has another size", type_of(x), name_of(dtype));
  if (x.dtype() == dtype) return x;
  return is_float(dtype) ? as_float(as_integer(x), dtype) : cast(as_integer(x), dtype);
}

Value magnitude_bits(const Value& magnitude, int fraction_bits, int bias) {
  const int dropped = kFloat32.fraction_bits - fraction_bits;
  const Value bits = bits_of(magnitude);
  Value rounded = (bits + ((1 << (dropped - 1)) - 1) + (bits >> dropped & 1)) >> dropped;
  if (bias == kFloat32.bias()) return rounded;
  const Value subnormal = round(magnitude * std::ldexp(1.0, bias - 1 + fraction_bits));
  return where(less(magnitude, std::ldexp(1.0, 1 - bias)), cast(subnormal, DType::I32),
               rounded - ((kFloat32.bias() - bias) << fraction_bits));
}

}  // namespace braze
