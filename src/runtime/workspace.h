#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "runtime/binding.h"
#include "runtime/job.h"
#include "runtime/mapping.h"
#include "runtime/signature.h"

namespace braze::runtime {

/// Everything that one run writes, apart from its outputs.
class alignas(kCacheSeparation) Workspace {
 public:
  struct Memory {
    std::byte* arena;
    std::byte* scratch;
    size_t scratch_stride;
  };

  explicit Workspace(const Signature& signature) : binding_(signature) {}

  Binding& binding() { return binding_; }
  /// What the bound shapes need on that many threads. It holds whatever earlier runs left there.
  Memory reserve(int threads);

 private:
  friend class WorkspacePool;

  std::atomic<bool> in_use_ = true;
  Workspace* next_ = nullptr;
  Binding binding_;
  Mapping memory_;
};

/// As many workspaces as there have ever been runs at once. It is a list that only grows, so it
/// needs no lock that a forked child could find held.
class WorkspacePool {
  struct Release {
    void operator()(Workspace* workspace) const {
      workspace->in_use_.store(false, std::memory_order_release);
    }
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
