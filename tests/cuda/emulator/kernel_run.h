#pragma once

#include <array>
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
  unsigned shared_bytes;
  std::vector<std::vector<std::byte>> arguments;
};

/// An asynchronous copy. Its target holds poison from its start until its thread waits for it.
struct PendingCopy {
  void* to;
  std::array<char, 16> bytes;
  int line;
};
/// One thread's copies, the oldest group first. The last group is not yet committed.
using CopyGroups = std::vector<std::vector<PendingCopy>>;

/// One run of a kernel, block after block.
class KernelRun {
 public:
  KernelRun(LaunchRequest request, const Memory& memory);

  /// Throws a Failure that names the block and the thread at fault.
  void run();

  /// The run in progress, for the hooks, which kernels call with no context. Only one runs at a
  /// time.
  static KernelRun& running() { return *running_; }

  [[nodiscard]] Block& block() { return block_; }
  [[nodiscard]] unsigned block_index() const { return block_index_; }
  [[nodiscard]] unsigned grid_size() const { return request_.blocks; }
  [[nodiscard]] std::span<char> dynamic_shared() { return dynamic_bytes_; }
  /// Those of the running thread.
  [[nodiscard]] CopyGroups& copy_groups() { return copy_groups_[block_.thread_index()]; }

  /// Fails unless the running thread may make this access.
  void check(Access access, const void* pointer, size_t size);

 private:
  /// The allocation that an argument points into.
  struct ArgumentMemory {
    std::span<std::byte> bytes;
    size_t argument;
  };

  /// Replaces a pointer argument's device address by the host's. An address that the kernel must
  /// not use is left unchanged, so that any access through it faults.
  void translate_pointer(size_t argument);
  [[noreturn]] void report_wild_access(Access access, uintptr_t address, size_t size) const;

  static inline KernelRun* running_ = nullptr;

  LaunchRequest request_;
  const Memory& memory_;
  std::vector<void*> argument_addresses_;
  std::vector<ArgumentMemory> argument_memory_;
  /// For each thread, an address above its local variables.
  std::vector<uintptr_t> stack_tops_;
  unsigned block_index_ = 0;
  Block block_;
  SharedMemory shared_;
  std::vector<char> dynamic_bytes_;
  SharedMemory dynamic_shared_;
  std::vector<CopyGroups> copy_groups_;
};

}  // namespace braze::emulator
