#pragma once

// Throwing errors, with a separate function for the user's faults and for the compiler's.

#include <fmt/format.h>

#include <string>
#include <utility>

#include "braze/error.h"
#include "support/visible.h"

namespace braze {

/// Refuses the user's model, input or request, in one line that is safe to print.
template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(visible(fmt::format(message, std::forward<Args>(args)...)));
}

/// Throws an Error for a bug in the compiler itself.
template <typename... Args>
[[noreturn]] void internal_error(fmt::format_string<Args...> message, Args&&... args) {
  throw Error("internal error in braze: " +
              visible(fmt::format(message, std::forward<Args>(args)...)));
}

}  // namespace braze
