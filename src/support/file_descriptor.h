#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <span>
#include <string>
#include <utility>

namespace braze {

/// Owns the descriptor that a call such as `open` returned, and converts to false if that call
/// failed. `read`, `write` and `close` return false on failure, and leave the cause in `errno`.
class FileDescriptor {
 public:
  explicit FileDescriptor(int number) : number_(number) {}
  FileDescriptor(FileDescriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~FileDescriptor() {
    if (number_ >= 0) ::close(number_);
  }

  explicit operator bool() const { return number_ >= 0; }
  [[nodiscard]] int number() const { return number_; }
  /// A path to the open file that works even after the file is renamed or deleted.
  [[nodiscard]] std::string path() const { return "/proc/self/fd/" + std::to_string(number_); }

  /// Fills all of `bytes` from `offset` on. If the file ends first, fails with ENODATA.
  [[nodiscard]] bool read(size_t offset, std::span<std::byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = TEMP_FAILURE_RETRY(pread(number_, bytes.data(), bytes.size(), offset));
      if (count == 0) errno = ENODATA;
      if (count <= 0) return false;
      offset += count;
      bytes = bytes.subspan(count);
    }
    return true;
  }

  [[nodiscard]] bool write(std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = TEMP_FAILURE_RETRY(::write(number_, bytes.data(), bytes.size()));
      if (count < 0) return false;
      bytes = bytes.subspan(count);
    }
    return true;
  }

  /// Check the result: a network file system may report a failed write only at the close.
  [[nodiscard]] bool close() { return ::close(std::exchange(number_, -1)) == 0; }

 private:
  int number_;
};

}  // namespace braze
