#pragma once

#include <cstddef>
#include <span>
#include <utility>

namespace braze::runtime {

class File;

/// Owns pages of memory from `mmap`.
class Mapping {
 public:
  Mapping() = default;
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  /// At least `size` writable bytes, on huge pages where the system grants them.
  static Mapping allocate(size_t size);
  /// Maps `file` read-only. The pages are shared with every other process that maps it.
  static Mapping of_file(const File& file, size_t size);

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

 private:
  Mapping(void* start, size_t size) : bytes_(static_cast<std::byte*>(start), size) {}

  std::span<std::byte> bytes_;
};

}  // namespace braze::runtime
