#pragma once

#include <concepts>
#include <stdexcept>
#include <string>
#include <string_view>

#include "braze/runtime.h"
#include "support/visible.h"

namespace braze::runtime {

/// Thrown inside the runtime. The C API turns it into a status and the thread's last error.
class Failure : public std::runtime_error {
 public:
  Failure(braze_status status, const std::string& message)
      : std::runtime_error(visible(message)), status_(status) {}

  [[nodiscard]] braze_status status() const { return status_; }

 private:
  braze_status status_;
};

inline void append(std::string& text, std::string_view part) { text += part; }
void append(std::string& text, std::integral auto part) { text += std::to_string(part); }

/// Joins strings and integers into one string.
template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(braze_status status, const Parts&... parts) {
  throw Failure(status, concat(parts...));
}

}  // namespace braze::runtime
