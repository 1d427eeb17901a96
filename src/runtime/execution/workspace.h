#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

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
  struct Memory {
    std::byte* arena;
    std::byte* scratch;
    size_t scratch_stride;
  };

  explicit Workspace(const Signature& signature) : binding_(signature) {}
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  TensorBinding& binding() { return binding_; }
  /// Returns the memory that the bound shapes need on `threads` threads. It is not cleared.
  Memory reserve(int threads);

  /// Called by the MemoryReclaimer's thread. Frees the memory if no run has ended since the
  /// previous tick and none is under way. Returns whether there is still memory to watch.
  bool tick();

 private:
  friend class WorkspacePool;

  bool try_acquire() { return !in_use_.exchange(true, std::memory_order_acquire); }
  void release() {
    // braze_infer_outputs reserves no memory, so such a use must not shrink the workspace.
    if (has_ticked_.load(std::memory_order_relaxed) && recent_need_ > 0) shrink();
    in_use_.store(false, std::memory_order_release);
  }
  void shrink();

  std::atomic<bool> in_use_ = true;
  /// Set by a tick, and cleared when the next run ends.
  std::atomic<bool> has_ticked_ = false;
  Workspace* next_ = nullptr;
  TensorBinding binding_;
  Mapping memory_;
  /// The most bytes that a run has needed since the last `shrink`.
  size_t recent_need_ = 0;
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
