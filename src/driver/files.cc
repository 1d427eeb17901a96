#include "driver/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "ir/diagnostics.h"

namespace braze {
namespace {

/// Returns 0, or the error's number.
int write_file(const std::filesystem::path& path, int flags, std::span<const std::byte> bytes) {
  const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC | flags, 0666);
  if (file < 0) return errno;
  int error = 0;
  while (!bytes.empty() && error == 0) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes = bytes.subspan(written);
    } else if (errno != EINTR) {
      error = errno;
    }
  }
  return close(file) != 0 && error == 0 ? errno : error;
}

int replace_file(const std::filesystem::path& path, std::span<const std::byte> bytes) {
  static std::atomic<int> count = 0;
  const std::filesystem::path partial =
      path.parent_path() / fmt::format(".braze-{}-{}.partial", getpid(), count++);
  int error = write_file(partial, O_CREAT | O_TRUNC | O_NOFOLLOW, bytes);
  if (error == 0 && rename(partial.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) unlink(partial.c_str());
  return error;
}

}  // namespace

void write_file_atomically(const std::filesystem::path& path, std::span<const std::byte> bytes) {
  // A device or a pipe is written to, and a link is followed: neither is replaced.
  std::error_code unknown;
  const bool is_stream = std::filesystem::is_other(path, unknown);
  const std::filesystem::path real = std::filesystem::weakly_canonical(path, unknown);
  const int error =
      is_stream ? write_file(path, 0, bytes) : replace_file(unknown ? path : real, bytes);
  if (error != 0)
    refuse("{}: cannot write: {}", path.string(), std::generic_category().message(error));
}

}  // namespace braze
