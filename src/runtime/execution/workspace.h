#pragma once

#include <atomic>
#include <cstddef>
#include <vector>

#include "runtime/artifact/mapping.h"
#include "runtime/execution/pool.h"
#include "runtime/threads/launch_queue.h"
#include "runtime/threads/team_sizes.h"

namespace braze::runtime {

class MemoryReclaimer;

/// Working memory of up to this size is never given back, because the gain would be too small.
inline constexpr size_t kAlwaysKeptBytes = size_t{8} << 20;

/// The memory that one run writes, apart from its outputs. Runs of any model may take turns in it.
///
/// Its memory grows as soon as a run needs more. It shrinks only when every run between two of the
/// MemoryReclaimer's ticks has left more than half of it unused, so runs that alternate between two
/// sizes keep the memory of the larger.
class Workspace : public Lendable {
 public:
  /// Each thread's memory starts `stride` bytes after the previous one's.
  struct Scratch {
    std::byte* start;
    size_t stride;
  };

  /// Lends one of the process's workspaces.
  static Pool<Workspace>::Lease borrow();

  Workspace() = default;
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  // Memory that lasts until the run ends, or asks for the same again. It is not cleared.

  std::byte* reserve_arena(size_t bytes) { return reserve(kArena, bytes); }
  Scratch reserve_scratch(size_t bytes, int threads);
  std::byte* reserve_block(size_t slot, size_t bytes, size_t kept) {
    return reserve(kFirstBlock + 2 * slot, bytes, kept);
  }
  std::byte* reserve_shared(size_t bytes) { return reserve(kShared, bytes); }
  /// The most bytes that `reserve_shared` gives without moving.
  [[nodiscard]] size_t shared_capacity() const {
    return buffers_.size() > kShared ? buffers_[kShared].memory.bytes().size() : 0;
  }
  /// For a dense copy of the port's tensor.
  std::byte* reserve_copy(size_t port, size_t bytes) {
    return reserve(kFirstBlock + 2 * port + 1, bytes);
  }

  LaunchQueue& launches() { return launches_; }
  TeamSizes& team_sizes() { return team_sizes_; }

  /// Called by the MemoryReclaimer's thread. Frees the memory if no run has ended since the
  /// previous tick and none is under way. Returns whether there is still memory to watch.
  bool tick();
  /// Called as a lease ends.
  void end_run() {
    if (has_ticked_.load(std::memory_order_relaxed)) shrink();
  }

 private:
  struct Buffer {
    Mapping memory;
    /// The most bytes that a run has needed since the last `shrink`.
    size_t recent_need = 0;
  };
  /// Positions in `buffers_`. The blocks alternate with the ports' copies.
  static constexpr size_t kArena = 0, kScratch = 1, kShared = 2, kFirstBlock = 3;

  std::byte* reserve(size_t buffer, size_t bytes, size_t kept = 0);
  [[nodiscard]] size_t capacity() const;
  void shrink();

  /// Set by a tick, and cleared when the next run ends.
  std::atomic<bool> has_ticked_ = false;
  std::vector<Buffer> buffers_;
  bool is_large_ = false;
  MemoryReclaimer* watcher_ = nullptr;
  LaunchQueue launches_;
  TeamSizes team_sizes_;
};

}  // namespace braze::runtime
