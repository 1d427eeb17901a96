#pragma once

#include <cstdint>

#include "braze/tensor.h"

namespace braze {

constexpr bool is_float(DType t) { return t >= DType::F16; }
constexpr bool is_half(DType t) { return t == DType::F16 || t == DType::BF16; }
constexpr bool is_signed(DType t) { return t >= DType::I8 && t <= DType::I64; }
constexpr bool is_unsigned(DType t) { return t >= DType::U8 && t <= DType::U64; }
constexpr bool is_integer(DType t) { return is_signed(t) || is_unsigned(t); }

/// The type that arithmetic on `t` is done in: halves are only a storage format.
constexpr DType arithmetic_type(DType t) { return is_half(t) ? DType::F32 : t; }

/// The value of float type `t` that is nearest to `value`, ties to even. Halves round by way of
/// float32, as in PyTorch.
double round_to(DType t, double value);

/// `value` reduced to the width of integer or bool type `t`. A uint64 keeps its bits.
int64_t wrap_to(DType t, int64_t value);

/// The ends of integer or bool type `t`. A uint64 is given by its bits.
int64_t lowest_integer(DType t);
int64_t highest_integer(DType t);

/// Conversions between a value of half type `t` and its bits.
uint16_t encode_half(DType t, float value);
float decode_half(DType t, uint16_t bits);

}  // namespace braze
