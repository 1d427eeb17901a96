#include "runtime/execution/workspace.h"

#include <algorithm>
#include <utility>

#include "runtime/execution/memory_reclaimer.h"
#include "runtime/failure.h"

namespace braze::runtime {

Workspace::~Workspace() { MemoryReclaimer::current().forget(this); }

Workspace::Memory Workspace::reserve(int threads) {
  static_assert(kCacheSeparation % BRAZE_BUFFER_ALIGNMENT == 0);
  const size_t stride = (binding_.scratch_bytes() + kCacheSeparation - 1) & -kCacheSeparation;
  size_t scratch = 0;
  size_t total = 0;
  if (__builtin_mul_overflow(stride, threads, &scratch) ||
      __builtin_add_overflow(scratch, binding_.arena_bytes(), &total)) {
    fail(BRAZE_OUT_OF_MEMORY, "the run needs more memory than can be addressed");
  }
  if (const size_t capacity = memory_.bytes().size(); total > capacity) {
    // Free the old memory first. Grow by at least a quarter, so that a sequence that lengthens by
    // one at each run rarely reallocates.
    memory_ = Mapping();
    memory_ = Mapping::allocate(std::max(total, capacity + capacity / 4));
  }
  recent_need_ = std::max(recent_need_, total);
  if (memory_.bytes().size() > kAlwaysKeptBytes) {
    if (MemoryReclaimer& reclaimer = MemoryReclaimer::current(); watcher_ != &reclaimer) {
      reclaimer.watch(this);
      watcher_ = &reclaimer;
    }
  }
  std::byte* start = memory_.bytes().data();
  return {.arena = start + scratch, .scratch = start, .scratch_stride = stride};
}

// A tick frees only a workspace that has been idle since the previous tick; a busy one shrinks in
// `release`. If a tick held a busy workspace between two runs, the second would have to make
// another.
bool Workspace::tick() {
  const bool is_idle = has_ticked_.exchange(true, std::memory_order_relaxed) && try_acquire();
  if (!is_idle) return true;
  memory_ = Mapping();
  watcher_ = nullptr;
  recent_need_ = 0;
  has_ticked_.store(false, std::memory_order_relaxed);
  release();
  return false;
}

void Workspace::shrink() {
  has_ticked_.store(false, std::memory_order_relaxed);
  const size_t need = std::exchange(recent_need_, 0);
  if (memory_.bytes().size() > std::max(2 * need, kAlwaysKeptBytes)) memory_ = Mapping();
}

WorkspacePool::~WorkspacePool() {
  for (Workspace* workspace = head_; workspace != nullptr;) {
    delete std::exchange(workspace, workspace->next_);
  }
}

WorkspacePool::Lease WorkspacePool::acquire() {
  for (Workspace* workspace = head_; workspace != nullptr; workspace = workspace->next_) {
    if (workspace->try_acquire()) return Lease(workspace);
  }
  auto* workspace = new Workspace(signature_);
  while (!head_.compare_exchange_weak(workspace->next_, workspace)) {
  }
  return Lease(workspace);
}

}  // namespace braze::runtime
