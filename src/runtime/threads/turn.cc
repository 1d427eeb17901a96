#include "runtime/threads/turn.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstring>
#include <mutex>
#include <new>
#include <utility>

#include "runtime/host.h"

namespace braze::runtime {
namespace {

/// The runs that have a turn or wait for one, in order. Each Turn is on its own thread's stack.
struct Queue {
  std::mutex mutex;
  Turn* first = nullptr;
  /// The most seats that a run may fill.
  std::atomic<int> share = INT_MAX;
  /// Those that any caller so far may use, since a program may pin each caller to its own.
  cpu_set_t allowed = {};
  int64_t quota = 0;
  int processors = 0;
};
Queue queue;

/// A child has none of the threads whose runs were in the queue.
[[gnu::constructor]] void empty_queue_in_forked_children() {
  pthread_atfork(nullptr, nullptr, [] { new (&queue) Queue; });
}

/// The caller holds the queue's mutex.
void count_processors_of_this_thread() {
  thread_local bool is_counted = false;
  if (std::exchange(is_counted, true) && queue.processors > 0) return;
  cpu_set_t own;
  // The call fails on a machine with more processors than the set can hold.
  if (sched_getaffinity(0, sizeof own, &own) != 0) std::memset(&own, 0xFF, sizeof own);
  CPU_OR(&queue.allowed, &queue.allowed, &own);
  if (queue.quota == 0) queue.quota = processors_in_quota("");
  queue.processors =
      static_cast<int>(std::clamp<int64_t>(queue.quota, 1, CPU_COUNT(&queue.allowed)));
}

}  // namespace

Turn::Turn(int seats) : wanted_(seats) {
  std::unique_lock lock(queue.mutex);
  count_processors_of_this_thread();
  Turn** end = &queue.first;
  while (*end != nullptr) end = &(*end)->next_;
  *end = this;
  share_processors();
  for (auto start = earliest_start(); !start || *start > Clock::now(); start = earliest_start()) {
    if (start) {
      has_changed_.wait_until(lock, *start);
    } else {
      has_changed_.wait(lock);
    }
  }
  start_ = Clock::now();
  wake_first_waiter();
}

Turn::~Turn() {
  const std::scoped_lock lock(queue.mutex);
  for (Turn** link = &queue.first; *link != nullptr; link = &(*link)->next_) {
    if (*link != this) continue;
    *link = next_;
    break;
  }
  share_processors();
  wake_first_waiter();
}

void Turn::want(int seats) {
  if (seats == wanted_) return;
  const std::scoped_lock lock(queue.mutex);
  wanted_ = seats;
  share_processors();
}

int Turn::allowance(int seats) {
  return std::min(seats, queue.share.load(std::memory_order_relaxed));
}

void Turn::share_processors() {
  const auto fits = [](int share) {
    int seats = 0;
    for (const Turn* turn = queue.first; turn != nullptr; turn = turn->next_)
      seats += std::min(turn->wanted_, share);
    return seats <= queue.processors;
  };
  const bool is_shared = queue.first != nullptr && queue.first->next_ != nullptr;
  int share = is_shared ? 1 : INT_MAX;
  while (share < queue.processors && fits(share + 1)) ++share;
  queue.share.store(share, std::memory_order_relaxed);
}

std::optional<Turn::Clock::time_point> Turn::earliest_start() const {
  int ahead = 0;
  for (const Turn* turn = queue.first; turn != this; turn = turn->next_, ++ahead) {
    if (!turn->start_) return std::nullopt;
  }
  if (ahead < queue.processors) return Clock::time_point();
  // Turns lapse in the order that they started.
  const Turn* last_to_lapse = queue.first;
  for (int i = queue.processors; i < ahead; ++i) last_to_lapse = last_to_lapse->next_;
  return last_to_lapse->start_.value_or(Clock::time_point()) + kLength;
}

void Turn::wake_first_waiter() {
  Turn* turn = queue.first;
  while (turn != nullptr && turn->start_) turn = turn->next_;
  if (turn != nullptr) turn->has_changed_.notify_one();
}

}  // namespace braze::runtime
