#include "runtime/threads/worker_pool.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <thread>

#include "runtime/threads/background_thread.h"

namespace braze::runtime {
namespace {

using Clock = std::chrono::steady_clock;

/// How long an idle worker spins: long enough to span a serial kernel, or a caller's own work
/// between two runs.
constexpr auto kTimeBeforeSleeping = std::chrono::milliseconds(1);
/// After spinning this long a thread yields, in case the thread it waits for needs its processor.
constexpr auto kTimeBeforeYielding = std::chrono::microseconds(50);

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  // `yield` does nothing on a core with one hardware thread, whereas `isb` stalls for some cycles.
  asm volatile("isb");
#endif
}

/// Spins until `done()` is true. Returns false if it gives up, after kTimeBeforeSleeping.
bool spin_until(auto done) {
  constexpr int kSpinsPerClockReading = 32;
  for (const auto start = Clock::now();;) {
    for (int spin = 0; spin < kSpinsPerClockReading; ++spin) {
      if (done()) return true;
      relax();
    }
    const auto waited = Clock::now() - start;
    if (waited > kTimeBeforeSleeping) return false;
    if (waited > kTimeBeforeYielding) std::this_thread::yield();
  }
}

void futex(void* word, int operation, uint32_t value) {
  syscall(SYS_futex, word, operation, value, nullptr, nullptr, 0);
}

}  // namespace

void WorkerPool::run(const Job& job) {
  const int helpers = job.thread_count() - 1;
  while (std::ssize(workers_) < helpers) workers_.emplace_back(workers_.size() + 1);
  for (int i = 0; i < helpers; ++i) workers_[i].offer(job);
  job.work(0);
  for (int i = 0; i < helpers; ++i) workers_[i].dismiss();
}

WorkerPool::Worker::Worker(int thread_index) {
  if (!start_background_thread("braze-worker", [this, thread_index] { serve(thread_index); }))
    state_ = Asleep;
}

void WorkerPool::Worker::offer(const Job& job) {
  job_ = &job;
  if (state_.exchange(Offered) == Asleep) futex(&state_, FUTEX_WAKE_PRIVATE, 1);
}

void WorkerPool::Worker::dismiss() {
  if (advance(Offered, Idle)) return;
  while (!spin_until([&] { return state_ != Working; })) std::this_thread::yield();
}

void WorkerPool::Worker::serve(int thread_index) {
  while (true) {
    if (spin_until([&] { return advance(Offered, Working); })) {
      job_->work(thread_index);
      state_.store(Idle, std::memory_order_release);
    } else if (advance(Idle, Asleep)) {
      while (state_ == Asleep) futex(&state_, FUTEX_WAIT_PRIVATE, Asleep);
    }
  }
}

// Reading first leaves the cache line shared while a thread spins.
bool WorkerPool::Worker::advance(State from, State to) {
  return state_ == from && state_.compare_exchange_strong(from, to);
}

}  // namespace braze::runtime
