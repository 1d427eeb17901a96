#include "runtime/threads/worker_pool.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <new>

#include "runtime/host.h"
#include "runtime/threads/background_thread.h"
#include "runtime/threads/taker.h"

namespace braze::runtime {
namespace {

class Worker;

/// A seat of a team, which the thread that is in charge of it keeps on its stack.
struct Seat {
  LaunchQueue* queue = nullptr;
  int number = 0;
  /// Set from the offer until it is withdrawn, or the worker has left.
  std::atomic<Worker*> worker = nullptr;
};

void work_as(LaunchQueue& queue, int seat);

class alignas(kCacheSeparation) Worker {
 public:
  /// Returns false if the worker is busy, or the system cannot create its thread.
  bool offer(Seat& seat) {
    if (mailbox_.load(std::memory_order_relaxed) != nullptr) return false;
    seat.worker.store(this, std::memory_order_relaxed);
    if (Seat* none = nullptr; !mailbox_.compare_exchange_strong(none, &seat)) {
      seat.worker.store(nullptr, std::memory_order_relaxed);
      return false;
    }
    offers_.signal();
    if (has_thread_.load(std::memory_order_relaxed) || has_thread_.exchange(true) ||
        start_background_thread("braze-worker", [this] { serve(); }))
      return true;
    has_thread_ = false;
    seat.worker = nullptr;
    mailbox_ = nullptr;
    return false;
  }

  /// Returns false if the worker has already taken up the offer.
  bool withdraw(Seat* seat) { return mailbox_.compare_exchange_strong(seat, nullptr); }

  /// A child has none of its parent's threads, and may have been forked in the middle of a run.
  void reset_after_fork() {
    if (has_thread_ || mailbox_ != nullptr) new (this) Worker;
  }

 private:
  /// Stands in the mailbox while the worker is in a seat.
  static inline Seat busy_;

  [[noreturn]] void serve() {
    while (true) {
      const uint32_t seen = offers_.value();
      if (Seat* seat = mailbox_;
          seat != nullptr && mailbox_.compare_exchange_strong(seat, &busy_)) {
        work_as(*seat->queue, seat->number);
        mailbox_ = nullptr;
        seat->worker.store(nullptr, std::memory_order_release);
      } else if (!spin_until([&] { return offers_.value() != seen; })) {
        offers_.sleep_while(seen);
      }
    }
  }

  std::atomic<Seat*> mailbox_ = nullptr;
  EventCount offers_;
  std::atomic<bool> has_thread_ = false;
};

std::array<Worker, BRAZE_MOST_THREADS - 1> workers;
/// 0 until it is needed. The guard of a local static could stay locked in a forked child.
std::atomic<int> processors = 0;

[[gnu::constructor]] void abandon_workers_in_forked_children() {
  pthread_atfork(nullptr, nullptr, [] {
    for (Worker& worker : workers) worker.reset_after_fork();
  });
}

/// The seats that one thread fills, and waits for. They form a tree, so a team of any size gathers
/// and parts in a few steps.
class Recruits {
 public:
  Recruits(LaunchQueue& queue, int leader) : team_(queue.team()) {
    for (int number = kFanOut * leader; Seat& seat : seats_) {
      seat.queue = &queue;
      seat.number = ++number;
    }
  }
  Recruits(const Recruits&) = delete;
  Recruits& operator=(const Recruits&) = delete;

  ~Recruits() {
    for (Seat& seat : seats_) {
      Worker* worker = seat.worker;
      if (worker == nullptr || worker->withdraw(&seat)) continue;
      while (!spin_until([&] { return seat.worker == nullptr; })) std::this_thread::yield();
    }
  }

  /// A seat tries the same worker first in every run, whose cache may still hold its share.
  void fill_vacancies() {
    for (Seat& seat : seats_) {
      if (seat.number >= team_.allowance(team_.seats)) return;
      if (seat.worker.load(std::memory_order_acquire) != nullptr) continue;
      if (processors == 0) processors = std::min(usable_processors(), BRAZE_MOST_THREADS);
      const int pool = std::max(processors.load(), team_.seats) - 1;
      for (int i = 0; i < pool && !workers[(seat.number - 1 + i) % pool].offer(seat);) ++i;
    }
  }

  [[nodiscard]] bool are_any_seated() const {
    return std::ranges::any_of(seats_, [](const Seat& seat) { return seat.worker != nullptr; });
  }

 private:
  static constexpr int kFanOut = 4;

  const Team& team_;
  std::array<Seat, kFanOut> seats_;
};

void work_as(LaunchQueue& queue, int seat) {
  Recruits recruits(queue, seat);
  Taker taker(queue, seat);
  // A thread has to outstay its recruits, who may have missed the fall in the allowance.
  do {
    recruits.fill_vacancies();
  } while (taker.step() || (recruits.are_any_seated() && taker.stand_by()));
}

}  // namespace

void work_with_pool(LaunchQueue& queue) { work_as(queue, 0); }

}  // namespace braze::runtime
