#pragma once

// Whole messages over a socket. These return false, or nothing, once the other end has gone.

#include <optional>
#include <string>
#include <string_view>

namespace braze::tuning {

/// They also give up after `patience` seconds.
bool send_message(int socket, std::string_view message, double patience);
std::optional<std::string> receive_message(int socket, double patience);

}  // namespace braze::tuning
