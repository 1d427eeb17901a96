#pragma once

// The table of element types, which the compiler and the runtime share. A row's place is the number
// of its `DType` and its `braze_dtype`. Artifacts store those numbers, so a new row goes last.

#include <array>
#include <cstddef>
#include <cstdint>

namespace braze {

enum class NumberKind : uint8_t { Bool, Signed, Unsigned, Float };

struct DTypeInfo {
  /// NumPy's name for the type.
  const char* name;
  NumberKind kind;
  /// The width of an element in memory.
  int bits;
  /// For a float, the binary digits of its significand, with the implicit one.
  int precision;
  /// NumPy's `dtype.kind`. A type that NumPy lacks is 'V', for opaque bytes.
  char numpy_kind;

  [[nodiscard]] constexpr int bytes() const { return bits / 8; }
};

// clang-format off
inline constexpr auto kDTypes = std::to_array<DTypeInfo>({
    {"bool",     NumberKind::Bool,      8,  0, 'b'},
    {"int8",     NumberKind::Signed,    8,  0, 'i'},
    {"int16",    NumberKind::Signed,   16,  0, 'i'},
    {"int32",    NumberKind::Signed,   32,  0, 'i'},
    {"int64",    NumberKind::Signed,   64,  0, 'i'},
    {"uint8",    NumberKind::Unsigned,  8,  0, 'u'},
    {"uint16",   NumberKind::Unsigned, 16,  0, 'u'},
    {"uint32",   NumberKind::Unsigned, 32,  0, 'u'},
    {"uint64",   NumberKind::Unsigned, 64,  0, 'u'},
    {"float16",  NumberKind::Float,    16, 11, 'f'},
    {"bfloat16", NumberKind::Float,    16,  8, 'V'},
    {"float32",  NumberKind::Float,    32, 24, 'f'},
    {"float64",  NumberKind::Float,    64, 53, 'f'},
});
// clang-format on

/// Takes any number, because a C caller can pass one. An unknown type has no bits.
constexpr DTypeInfo dtype_info(int64_t number) {
  if (number < 0 || number >= std::ssize(kDTypes)) return {"unknown", NumberKind::Bool, 0, 0, 'V'};
  return kDTypes[number];
}

}  // namespace braze
