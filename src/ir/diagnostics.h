#pragma once

#include <fmt/core.h>

#include <utility>

#include "braze/error.h"

namespace braze {

/// Refuses the user's model, input or request.
template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

/// Reports a fault of the compiler's own.
template <typename... Args>
[[noreturn]] void internal_error(fmt::format_string<Args...> message, Args&&... args) {
  throw Error("internal error in braze: " + fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace braze
