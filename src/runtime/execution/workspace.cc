#include "runtime/execution/workspace.h"

#include <algorithm>
#include <utility>

#include "runtime/descriptor.h"
#include "runtime/execution/memory_reclaimer.h"
#include "runtime/failure.h"

namespace braze::runtime {

Pool<Workspace>::Lease Workspace::borrow() {
  // Never destroyed, since a run may outlast `main`.
  static auto& all = *new Pool<Workspace>();
  return all.acquire();
}

Workspace::~Workspace() { MemoryReclaimer::current().forget(this); }

Workspace::Scratch Workspace::reserve_scratch(size_t bytes, int threads) {
  static_assert(kCacheSeparation % BRAZE_BUFFER_ALIGNMENT == 0);
  const size_t stride = (bytes + kCacheSeparation - 1) & -kCacheSeparation;
  size_t total = 0;
  if (__builtin_mul_overflow(stride, threads, &total))
    fail(BRAZE_OUT_OF_MEMORY, "the run needs more memory than can be addressed");
  std::byte* start = reserve(kScratch, total);
  // The threads divide all the memory, so that none moves into another's cache lines as needs grow.
  return {start, buffers_[kScratch].memory.bytes().size() / threads & -kCacheSeparation};
}

std::byte* Workspace::reserve(size_t buffer, size_t bytes, size_t kept) {
  if (buffer >= buffers_.size()) buffers_.resize(buffer + 1);
  auto& [memory, recent_need] = buffers_[buffer];
  if (const size_t before = memory.bytes().size(); bytes > before) {
    // Grow by at least a quarter, so that a sequence that lengthens by one at each run rarely
    // reallocates. The old memory is freed first, unless some of it has to be kept.
    if (kept == 0) memory = Mapping();
    Mapping larger = Mapping::allocate(std::max(bytes, before + (kept == 0 ? before / 4 : before)));
    std::copy_n(memory.bytes().begin(), std::min(kept, memory.bytes().size()),
                larger.bytes().begin());
    memory = std::move(larger);
    is_large_ = capacity() > kAlwaysKeptBytes;
  }
  recent_need = std::max(recent_need, bytes);
  if (is_large_) {
    if (MemoryReclaimer& reclaimer = MemoryReclaimer::current(); watcher_ != &reclaimer) {
      reclaimer.watch(this);
      watcher_ = &reclaimer;
    }
  }
  return memory.bytes().data();
}

size_t Workspace::capacity() const {
  size_t bytes = 0;
  for (const Buffer& buffer : buffers_) bytes += buffer.memory.bytes().size();
  return bytes;
}

// A tick frees only a workspace that has been idle since the previous tick; a busy one shrinks in
// `end_run`. If a tick held a busy workspace between two runs, the second would have to make
// another.
bool Workspace::tick() {
  const bool is_idle = has_ticked_.exchange(true, std::memory_order_relaxed) && try_acquire();
  if (!is_idle) return true;
  for (Buffer& buffer : buffers_) buffer = {};
  watcher_ = nullptr;
  is_large_ = false;
  has_ticked_.store(false, std::memory_order_relaxed);
  release();
  return false;
}

void Workspace::shrink() {
  has_ticked_.store(false, std::memory_order_relaxed);
  size_t need = 0;
  for (Buffer& buffer : buffers_) need += std::exchange(buffer.recent_need, 0);
  if (capacity() <= std::max(2 * need, kAlwaysKeptBytes)) return;
  for (Buffer& buffer : buffers_) buffer = {};
  is_large_ = false;
}

}  // namespace braze::runtime
