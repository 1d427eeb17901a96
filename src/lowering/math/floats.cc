#include "lowering/math/floats.h"

#include <bit>
#include <cmath>

#include "ir/diagnostics.h"

namespace braze::math {

Format format_of(DType dtype) {
  if (dtype == DType::F32) return {DType::I32, 23, 127, float32_coefficients()};
  if (dtype == DType::F64) return {DType::I64, 52, 1023, float64_coefficients()};
  internal_error("float arithmetic on {}", name_of(dtype));
}

Expr bits_of(const Expr& x) { return bitcast(x, format_of(x->dtype).integer); }
Expr abs(const Expr& x) { return apply(Op::Abs, {x}); }
Expr floor(const Expr& x) { return apply(Op::Floor, {x}); }
Expr round(const Expr& x) { return apply(Op::Round, {x}); }
Expr is_nan(const Expr& x) { return ~equal(x, x); }

Expr times_sign_of(const Expr& x, const Expr& sign) {
  const Expr sign_bit = bits_of(sign) & lowest_integer(format_of(x->dtype).integer);
  return bitcast(bits_of(x) ^ sign_bit, x->dtype);
}

Expr at_least(const Expr& x, double low) { return select(less(x, low), low, x); }
Expr at_most(const Expr& x, double high) { return select(less(high, x), high, x); }

Expr polynomial(const Expr& x, std::span<const double> coefficients) {
  if (coefficients.size() == 1) return real_literal(x->dtype, coefficients[0]);
  return fma(polynomial(x, coefficients.subspan(1)), x, coefficients[0]);
}

Scientific decompose(const Expr& x, double low) {
  const Format format = format_of(x->dtype);
  const int shift = format.fraction_bits;
  const int64_t exponent_unit = int64_t{1} << shift;
  const int64_t low_bits = x->dtype == DType::F32 ? std::bit_cast<int32_t>(static_cast<float>(low))
                                                  : std::bit_cast<int64_t>(low);
  // A subnormal gets the bits it would have if the exponent field could go negative.
  const Expr normalized = bits_of(x * exponent_unit) - shift * exponent_unit;
  const Expr bits = select(less(x, std::ldexp(1, 1 - format.bias)), normalized, bits_of(x));
  const Expr above_low = bits - low_bits;
  return {bitcast((above_low & (exponent_unit - 1)) + low_bits, x->dtype),
          cast(above_low >> shift, DType::I32)};
}

Expr power_of_two(DType dtype, const Expr& exponent) {
  const Format format = format_of(dtype);
  return bitcast(cast(exponent + format.bias, format.integer) << format.fraction_bits, dtype);
}

Expr scale(const Expr& x, const Expr& exponent) {
  const Expr half = exponent >> 1;
  return x * power_of_two(x->dtype, half) * power_of_two(x->dtype, exponent - half);
}

}  // namespace braze::math
