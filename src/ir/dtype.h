#pragma once

// Properties of element types, and rounding or wrapping a number to fit one.

#include <array>
#include <cstdint>
#include <optional>

#include "braze/tensor.h"
#include "support/dtypes.h"

namespace braze {

constexpr const DTypeInfo& info(DType t) { return kDTypes.at(static_cast<size_t>(t)); }

inline constexpr auto kAllDTypes = [] {
  std::array<DType, kDTypes.size()> all{};
  for (size_t i = 0; i < all.size(); ++i) all[i] = static_cast<DType>(i);
  return all;
}();

/// The first dtype whose row of `kDTypes` satisfies `is_wanted`.
constexpr std::optional<DType> find_dtype(auto is_wanted) {
  for (const DType t : kAllDTypes) {
    if (is_wanted(info(t))) return t;
  }
  return std::nullopt;
}

constexpr bool is_float(DType t) { return info(t).kind == NumberKind::Float; }
constexpr bool is_half(DType t) { return is_float(t) && info(t).bits == 16; }
constexpr bool is_signed(DType t) { return info(t).kind == NumberKind::Signed; }
constexpr bool is_unsigned(DType t) { return info(t).kind == NumberKind::Unsigned; }
constexpr bool is_integer(DType t) { return is_signed(t) || is_unsigned(t); }

/// The type that arithmetic on `t` is done in: halves are only a storage format.
constexpr DType arithmetic_type(DType t) { return is_half(t) ? DType::F32 : t; }

/// The value of float type `t` that is nearest to `value`, ties to even. Halves round by way of
/// float32, as in PyTorch.
double round_to(DType t, double value);

/// `value` reduced to the width of integer or bool type `t`. A uint64 keeps its bits.
int64_t wrap_to(DType t, int64_t value);

/// The least and greatest values of integer or bool type `t`. A uint64 is given by its bits.
int64_t lowest_integer(DType t);
int64_t highest_integer(DType t);

/// Conversions between a value of half type `t` and its bits.
uint16_t encode_half(DType t, float value);
float decode_half(DType t, uint16_t bits);

}  // namespace braze
