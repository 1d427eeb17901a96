#pragma once

// Sends and receives length-prefixed messages over a socket.

#include <optional>
#include <string>
#include <string_view>

namespace braze::tuning {

/// These return false, or nothing, if the other end has closed or `patience` seconds run out.
bool send_message(int socket, std::string_view message, double patience);
std::optional<std::string> receive_message(int socket, double patience);

}  // namespace braze::tuning
