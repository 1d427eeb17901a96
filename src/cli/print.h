#pragma once

// The commands print only through these functions, which escape control characters, so that a name
// or a path cannot send escape sequences to the terminal.

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "support/visible.h"

namespace braze {

template <typename... Args>
void print_line(fmt::format_string<Args...> format, Args&&... args) {
  fmt::print("{}\n", visible(fmt::format(format, std::forward<Args>(args)...)));
}

inline void print_lines(std::string_view text) {
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    print_line("{}", line);
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
}

}  // namespace braze
