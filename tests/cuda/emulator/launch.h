#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "block.h"
#include "device/interface.h"
#include "memory.h"
#include "shared_memory.h"

namespace braze::emulator {

/// A launch as it was queued.
struct LaunchRequest {
  const ModuleEntry* module;
  const KernelEntry* kernel;
  int card;
  unsigned blocks;
  unsigned threads;
  std::vector<std::vector<std::byte>> arguments;
};

/// One run of a kernel, block after block.
class Launch {
 public:
  Launch(LaunchRequest request, const Memory& memory);

  /// Throws a Failure that names the block and the thread at fault.
  void run();

  /// For the hooks, which kernels call with no context. One launch runs at a time.
  static Launch& running() { return *running_; }

  [[nodiscard]] Block& block() { return block_; }
  [[nodiscard]] unsigned block_index() const { return block_index_; }
  [[nodiscard]] unsigned grid_size() const { return request_.blocks; }

  /// Fails unless the running thread may make this access.
  void check(Access access, const void* pointer, size_t size);

 private:
  /// The allocation that an argument points into.
  struct Window {
    std::span<std::byte> bytes;
    size_t argument;
  };

  /// Turns a device address into the host's. One that the kernel must not use is left as it is.
  void translate_pointer(size_t argument);
  [[noreturn]] void report_wild_access(Access access, uintptr_t address, size_t size) const;

  static inline Launch* running_ = nullptr;

  LaunchRequest request_;
  const Memory& memory_;
  std::vector<void*> argument_addresses_;
  std::vector<Window> windows_;
  /// For each thread, an address above its local variables.
  std::vector<uintptr_t> stack_tops_;
  unsigned block_index_ = 0;
  Block block_;
  SharedMemory shared_;
};

}  // namespace braze::emulator
