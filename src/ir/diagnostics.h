#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>

#include "braze/error.h"

namespace braze {

/// A name may hold a NUL, at which a message would end.
inline std::string without_nul(std::string text) {
  for (size_t at = text.find('\0'); at != std::string::npos; at = text.find('\0', at))
    text.replace(at, 1, "\\0");
  return text;
}

/// Refuses the user's model, input or request.
template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(without_nul(fmt::format(message, std::forward<Args>(args)...)));
}

/// Reports a fault of the compiler's own.
template <typename... Args>
[[noreturn]] void internal_error(fmt::format_string<Args...> message, Args&&... args) {
  throw Error("internal error in braze: " + fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace braze
