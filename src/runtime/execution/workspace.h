#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include "runtime/artifact/mapping.h"
#include "runtime/execution/signature.h"
#include "runtime/execution/tensor_binding.h"
#include "runtime/threads/job.h"

namespace braze::runtime {

class MemoryReclaimer;

/// Working memory of up to this size is never given back, because the gain would be too small.
inline constexpr size_t kAlwaysKeptBytes = size_t{8} << 20;

/// Everything that one run writes, apart from its outputs.
///
/// Its memory grows as soon as a run needs more. It shrinks only when every run between two of the
/// MemoryReclaimer's ticks has left more than half of it unused, so runs that alternate between two
/// sizes keep the memory of the larger.
class alignas(kCacheSeparation) Workspace {
 public:
  /// Each thread's memory starts `stride` bytes after the previous one's.
  struct Scratch {
    std::byte* start;
    size_t stride;
  };

  explicit Workspace(const Signature& signature);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  TensorBinding& binding() { return binding_; }

  // Memory that lasts until the run ends, or asks for the same again. It is not cleared.

  /// As large as the bound shapes need.
  std::byte* reserve_arena() { return reserve(kArena, binding_.arena_bytes()); }
  Scratch reserve_scratch(size_t bytes, int threads);
  std::byte* reserve_block(size_t slot, size_t bytes, size_t kept) {
    return reserve(kFirstBlock + slot, bytes, kept);
  }
  /// For a dense copy of the port's tensor.
  std::byte* reserve_copy(size_t port) {
    return reserve(buffers_.size() - 1 - port, binding_.measured_bytes(port));
  }

  /// Called by the MemoryReclaimer's thread. Frees the memory if no run has ended since the
  /// previous tick and none is under way. Returns whether there is still memory to watch.
  bool tick();

 private:
  friend class WorkspacePool;

  struct Buffer {
    Mapping memory;
    /// The most bytes that a run has needed since the last `shrink`.
    size_t recent_need = 0;
  };
  /// Positions in `buffers_`. The ports' copies come last.
  static constexpr size_t kArena = 0, kScratch = 1, kFirstBlock = 2;

  std::byte* reserve(size_t buffer, size_t bytes, size_t kept = 0);
  [[nodiscard]] size_t capacity() const;
  bool try_acquire() { return !in_use_.exchange(true, std::memory_order_acquire); }
  void release() {
    // braze_infer_outputs reserves no memory, so such a use must not shrink the workspace.
    if (has_ticked_.load(std::memory_order_relaxed) && has_reserved_) shrink();
    in_use_.store(false, std::memory_order_release);
  }
  void shrink();

  std::atomic<bool> in_use_ = true;
  /// Set by a tick, and cleared when the next run ends.
  std::atomic<bool> has_ticked_ = false;
  Workspace* next_ = nullptr;
  TensorBinding binding_;
  std::vector<Buffer> buffers_;
  /// Whether a run has needed memory since the last `shrink`.
  bool has_reserved_ = false;
  bool is_large_ = false;
  MemoryReclaimer* watcher_ = nullptr;
};

/// Lends a workspace to each concurrent run. The list of workspaces only grows, so it needs no
/// lock, which a forked child could otherwise inherit in the locked state.
class WorkspacePool {
  struct Release {
    void operator()(Workspace* workspace) const { workspace->release(); }
  };

 public:
  using Lease = std::unique_ptr<Workspace, Release>;

  explicit WorkspacePool(const Signature& signature) : signature_(signature) {}
  WorkspacePool(const WorkspacePool&) = delete;
  WorkspacePool& operator=(const WorkspacePool&) = delete;
  ~WorkspacePool();

  Lease acquire();

 private:
  const Signature& signature_;
  std::atomic<Workspace*> head_ = nullptr;
};

}  // namespace braze::runtime
