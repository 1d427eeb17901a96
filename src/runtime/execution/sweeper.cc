#include "runtime/execution/sweeper.h"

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

std::atomic<Sweeper*> sweeper;

/// A child lacks the thread, and may have been forked while that held the lock.
[[gnu::constructor]] void abandon_sweeper_in_forked_children() {
  pthread_atfork(nullptr, nullptr, [] { sweeper = nullptr; });
}

}  // namespace

Sweeper& Sweeper::current() {
  Sweeper* known = sweeper;
  if (known != nullptr) return *known;
  auto made = std::make_unique<Sweeper>();
  return sweeper.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

void Sweeper::watch(Workspace* workspace) {
  const std::scoped_lock lock(mutex_);
  watched_.insert(workspace);
  if (!has_thread_) has_thread_ = start_background_thread("braze-sweeper", [this] { sweep(); });
}

void Sweeper::forget(Workspace* workspace) {
  const std::scoped_lock lock(mutex_);
  watched_.erase(workspace);
}

void Sweeper::sweep() {
  while (true) {
    std::this_thread::sleep_for(kTimeBetweenTicks);
    const std::scoped_lock lock(mutex_);
    std::erase_if(watched_, [](Workspace* workspace) { return !workspace->tick(); });
    has_thread_ = !watched_.empty();
    if (!has_thread_) return;
  }
}

}  // namespace braze::runtime
