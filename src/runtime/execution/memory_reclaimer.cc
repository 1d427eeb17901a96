#include "runtime/execution/memory_reclaimer.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>

#include "runtime/execution/workspace.h"
#include "runtime/threads/background_thread.h"

namespace braze::runtime {
namespace {

constexpr auto kTimeBetweenTicks = std::chrono::seconds(1);

std::atomic<MemoryReclaimer*> reclaimer;

/// A forked child has no reclaimer thread, and the parent's may have held the lock at the fork.
[[gnu::constructor]] void abandon_reclaimer_in_forked_children() {
  pthread_atfork(nullptr, nullptr, [] { reclaimer = nullptr; });
}

}  // namespace

MemoryReclaimer& MemoryReclaimer::current() {
  MemoryReclaimer* known = reclaimer;
  if (known != nullptr) return *known;
  auto made = std::make_unique<MemoryReclaimer>();
  return reclaimer.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

void MemoryReclaimer::watch(Workspace* workspace) {
  const std::scoped_lock lock(mutex_);
  watched_.insert(workspace);
  if (!has_thread_)
    has_thread_ = start_background_thread("braze-sweeper", [this] { tick_while_watching(); });
}

void MemoryReclaimer::forget(Workspace* workspace) {
  const std::scoped_lock lock(mutex_);
  watched_.erase(workspace);
}

void MemoryReclaimer::tick_while_watching() {
  while (true) {
    std::this_thread::sleep_for(kTimeBetweenTicks);
    const std::scoped_lock lock(mutex_);
    std::erase_if(watched_, [](Workspace* workspace) { return !workspace->tick(); });
    has_thread_ = !watched_.empty();
    if (!has_thread_) return;
  }
}

}  // namespace braze::runtime
