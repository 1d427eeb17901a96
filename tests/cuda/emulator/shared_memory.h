#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "block.h"

namespace braze::emulator {

enum class Access { Read, Write };

inline const char* verb(Access access) { return access == Access::Read ? "reads" : "writes"; }

/// Watches the shared memory of one launch. Between two barriers, a byte may be used by one thread
/// or read by many. Anything else is a race, whichever order the threads happened to run in.
class SharedMemory {
 public:
  SharedMemory(std::span<char> bytes, const Block& block)
      : bytes_(bytes), block_(block), pages_(bytes.size() / kPageSize + 1) {}

  [[nodiscard]] bool contains(uintptr_t address, size_t size) const {
    const size_t offset = address - reinterpret_cast<uintptr_t>(bytes_.data());
    return offset < bytes_.size() && size <= bytes_.size() - offset;
  }

  /// Call before the running thread makes the access. Fails on a race, and fills a byte with poison
  /// when this block first uses it.
  void record(Access access, uintptr_t address, size_t size);

 private:
  /// How a byte was used in the last phase that used it.
  struct History {
    uint32_t phase = 0;
    uint16_t thread = 0;
    bool is_written = false;
    bool has_many_readers = false;
  };

  /// A module holds the arrays of all its kernels, so histories are made a page at a time.
  static constexpr size_t kPageSize = 4096;

  [[noreturn]] void report_race(Access access, const History& history) const;

  std::span<char> bytes_;
  const Block& block_;
  std::vector<std::vector<History>> pages_;
};

}  // namespace braze::emulator
