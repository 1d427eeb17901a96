#include "ir/dtype.h"

#include <bit>
#include <cmath>
#include <limits>

namespace braze {
namespace {

constexpr uint16_t kHalfSign = 0x8000;
constexpr uint16_t kFloat16Infinity = 0x7c00;
constexpr uint16_t kFloat16NaN = 0x7e00;
constexpr uint16_t kFloat16MinNormal = 0x0400;
constexpr uint16_t kBFloat16NaN = 0x7fc0;
/// How many more fraction bits float32 has than float16.
constexpr int kFloat16Gap = 13;
/// The difference between the exponent biases of float32 and float16, in float32's exponent field.
constexpr uint32_t kFloat16Rebias = (127 - 15) << 23;

/// `bits / 2^count`, rounded to the nearest, ties to even.
uint32_t shift_rounding(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

uint32_t encode_float16(float magnitude) {
  if (std::isnan(magnitude)) return kFloat16NaN;
  if (magnitude >= 0x1p16F) return kFloat16Infinity;
  if (magnitude < 0x1p-14F) return static_cast<uint32_t>(std::lrint(magnitude * 0x1p24F));
  return shift_rounding(std::bit_cast<uint32_t>(magnitude) - kFloat16Rebias, kFloat16Gap);
}

float decode_float16(uint32_t magnitude) {
  if (magnitude > kFloat16Infinity) return std::numeric_limits<float>::quiet_NaN();
  if (magnitude == kFloat16Infinity) return std::numeric_limits<float>::infinity();
  if (magnitude < kFloat16MinNormal) return static_cast<float>(magnitude) * 0x1p-24F;
  return std::bit_cast<float>((magnitude << kFloat16Gap) + kFloat16Rebias);
}

uint32_t encode_bfloat16(float magnitude) {
  if (std::isnan(magnitude)) return kBFloat16NaN;
  return shift_rounding(std::bit_cast<uint32_t>(magnitude), 16);
}

int unused_bits(DType t) { return 64 - info(t).bits; }

}  // namespace

int size_of(DType dtype) { return info(dtype).bytes(); }

std::string_view name_of(DType dtype) { return info(dtype).name; }

double round_to(DType t, double value) {
  if (t == DType::F64) return value;
  const auto single = static_cast<float>(value);
  return is_half(t) ? decode_half(t, encode_half(t, single)) : single;
}

int64_t wrap_to(DType t, int64_t value) {
  if (t == DType::Bool) return value != 0 ? 1 : 0;
  const int unused = unused_bits(t);
  const uint64_t high = static_cast<uint64_t>(value) << unused;
  return is_signed(t) ? static_cast<int64_t>(high) >> unused : static_cast<int64_t>(high >> unused);
}

int64_t lowest_integer(DType t) {
  return is_signed(t) ? std::numeric_limits<int64_t>::min() >> unused_bits(t) : 0;
}

int64_t highest_integer(DType t) { return wrap_to(t, ~lowest_integer(t)); }

uint16_t encode_half(DType t, float value) {
  const float magnitude = std::abs(value);
  const uint32_t bits = t == DType::F16 ? encode_float16(magnitude) : encode_bfloat16(magnitude);
  return static_cast<uint16_t>(std::signbit(value) ? bits | kHalfSign : bits);
}

float decode_half(DType t, uint16_t bits) {
  if (t == DType::BF16) return std::bit_cast<float>(uint32_t{bits} << 16);
  const float magnitude = decode_float16(bits & (kHalfSign - 1));
  return (bits & kHalfSign) != 0 ? -magnitude : magnitude;
}

}  // namespace braze
