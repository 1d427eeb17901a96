#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace braze::runtime {

struct DTypeInfo {
  const char* name;
  size_t size;
};

/// In the order of braze_dtype.
inline constexpr auto kDTypes = std::to_array<DTypeInfo>({
    {"bool", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
});

/// Takes any number, because a C caller can pass one.
constexpr DTypeInfo dtype_info(int64_t dtype) {
  return dtype >= 0 && dtype < std::ssize(kDTypes) ? kDTypes[dtype] : DTypeInfo{"unknown", 0};
}

}  // namespace braze::runtime
