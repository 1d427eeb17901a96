#pragma once

// The C++ type that stores each dtype, and casts between them.

#include <concepts>
#include <cstdint>

#include "ir/diagnostics.h"
#include "ir/dtype.h"

namespace braze {

/// A stored bool. It is a byte, since a caller's tensor may hold any nonzero value for true.
struct BoolElement {
  uint8_t byte;
};

template <DType Type>
struct HalfElement {
  static constexpr DType kDType = Type;
  uint16_t bits;
};

template <typename T>
concept IsHalfElement = requires { T::kDType; };

/// Calls `function` with a value of the type that stores `dtype`.
template <typename Function>
auto with_element_type(DType dtype, Function function) {
  switch (dtype) {
    case DType::Bool:
      return function(BoolElement{});
    case DType::I8:
      return function(int8_t{});
    case DType::I16:
      return function(int16_t{});
    case DType::I32:
      return function(int32_t{});
    case DType::I64:
      return function(int64_t{});
    case DType::U8:
      return function(uint8_t{});
    case DType::U16:
      return function(uint16_t{});
    case DType::U32:
      return function(uint32_t{});
    case DType::U64:
      return function(uint64_t{});
    case DType::F16:
      return function(HalfElement<DType::F16>{});
    case DType::BF16:
      return function(HalfElement<DType::BF16>{});
    case DType::F32:
      return function(float{});
    case DType::F64:
      return function(double{});
  }
  internal_error("{} is not a dtype", static_cast<int>(dtype));
}

/// Converts one element. Integers wrap, and a float that becomes an integer is truncated. A float
/// that no 64-bit integer can hold becomes 0.
template <typename To, typename From>
To cast_element(From x) {
  if constexpr (std::same_as<From, BoolElement>) {
    return cast_element<To>(x.byte != 0 ? 1 : 0);
  } else if constexpr (IsHalfElement<From>) {
    return cast_element<To>(decode_half(From::kDType, x.bits));
  } else if constexpr (std::same_as<To, BoolElement>) {
    return {static_cast<uint8_t>(x != 0)};
  } else if constexpr (IsHalfElement<To>) {
    return {encode_half(To::kDType, static_cast<float>(x))};
  } else if constexpr (std::floating_point<From> && std::integral<To>) {
    if (x >= -0x1p63 && x < 0x1p63) return static_cast<To>(static_cast<int64_t>(x));
    return x > 0 && x < 0x1p64 ? static_cast<To>(static_cast<uint64_t>(x)) : To{};
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace braze
