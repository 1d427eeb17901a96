#pragma once

#include <cuda.h>
#include <fmt/format.h>

#include <string>
#include <utility>

namespace braze::emulator {

/// Thrown inside the emulator, and turned into a status at the API's boundary.
struct Failure {
  CUresult code = CUDA_SUCCESS;
  std::string message;
};

template <typename... Args>
[[noreturn]] void fail(CUresult code, fmt::format_string<Args...> format, Args&&... args) {
  throw Failure{code, fmt::format(format, std::forward<Args>(args)...)};
}

inline void require(bool condition, CUresult code, const char* message) {
  if (!condition) throw Failure{code, message};
}

}  // namespace braze::emulator
