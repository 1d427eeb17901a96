#pragma once

// Whole messages over a socket. These return false, or nothing, once the other end has gone.

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace braze::tuning {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// They also give up after `patience` seconds.
bool send_message(int socket, std::string_view message, double patience);
std::optional<std::string> receive_message(int socket, double patience);

}  // namespace braze::tuning
