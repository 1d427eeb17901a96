#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "runtime/artifact/mapping.h"
#include "runtime/execution/binding.h"
#include "runtime/execution/signature.h"
#include "runtime/threads/job.h"

namespace braze::runtime {

class Sweeper;

/// So little working memory is not worth giving back.
inline constexpr size_t kAlwaysKeptBytes = size_t{8} << 20;

/// Everything that one run writes, apart from its outputs.
///
/// Its memory grows at once, and shrinks late: only when every run between two of the Sweeper's
/// ticks has left more than half of it unused. So sizes that alternate keep the larger's memory.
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

  Binding& binding() { return binding_; }
  /// What the bound shapes need on that many threads. It holds whatever earlier runs left there.
  Memory reserve(int threads);

  /// For the Sweeper's thread. Returns whether there is still memory to watch.
  bool tick();

 private:
  friend class WorkspacePool;

  bool try_acquire() { return !in_use_.exchange(true, std::memory_order_acquire); }
  void release() {
    // A use that only measures shapes says nothing of what runs need.
    if (has_ticked_.load(std::memory_order_relaxed) && recent_need_ > 0) shrink();
    in_use_.store(false, std::memory_order_release);
  }
  void shrink();

  std::atomic<bool> in_use_ = true;
  /// Set by a tick, and cleared when the next run ends.
  std::atomic<bool> has_ticked_ = false;
  Workspace* next_ = nullptr;
  Binding binding_;
  Mapping memory_;
  /// The most that a run has needed since the last chance to shrink.
  size_t recent_need_ = 0;
  Sweeper* watcher_ = nullptr;
};

/// As many workspaces as there have ever been runs at once. It is a list that only grows, so it
/// needs no lock that a forked child could find held.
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
