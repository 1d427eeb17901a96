#include "tuning/protocol/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>

#include "ir/interruption.h"
#include "tuning/clock.h"

namespace braze::tuning {
namespace {

constexpr uint64_t kLongestMessage = uint64_t{1} << 30;
/// The most seconds between two checks for an interruption.
constexpr double kLongestWait = 0.25;

/// Calls `move` whenever the socket is ready, until `size` bytes have moved. `move` takes the count
/// so far, and returns what `send` or `recv` does.
template <typename Move>
bool transfer(pollfd socket, size_t size, double patience, Move move) {
  const auto start = Clock::now();
  for (size_t done = 0; done < size;) {
    const double left = patience - seconds_since(start);
    if (left <= 0) return false;
    poll_interruption();
    if (poll(&socket, 1, static_cast<int>(std::min(left, kLongestWait) * 1000) + 1) <= 0) continue;
    const ssize_t moved = move(done);
    if (moved == 0 || (moved < 0 && errno != EINTR && errno != EAGAIN)) return false;
    done += std::max<ssize_t>(moved, 0);
  }
  return true;
}

bool receive(int socket, void* data, size_t size, double patience) {
  return transfer({socket, POLLIN, 0}, size, patience, [&](size_t done) {
    return recv(socket, static_cast<char*>(data) + done, size - done, MSG_DONTWAIT);
  });
}

}  // namespace

bool send_message(int socket, std::string_view message, double patience) {
  const uint64_t size = message.size();
  const std::string bytes =
      std::string(reinterpret_cast<const char*>(&size), sizeof size).append(message);
  return transfer({socket, POLLOUT, 0}, bytes.size(), patience, [&](size_t done) {
    return send(socket, &bytes[done], bytes.size() - done, MSG_DONTWAIT | MSG_NOSIGNAL);
  });
}

std::optional<std::string> receive_message(int socket, double patience) {
  uint64_t size = 0;
  if (!receive(socket, &size, sizeof size, patience) || size > kLongestMessage) return std::nullopt;
  std::string message(size, '\0');
  return receive(socket, message.data(), size, patience) ? std::optional(message) : std::nullopt;
}

}  // namespace braze::tuning
