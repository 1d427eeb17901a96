#pragma once

#include <atomic>
#include <cstdint>
#include <deque>

#include "runtime/threads/job.h"

namespace braze::runtime {

/// The runtime's own threads. They start when first needed and never end, so a pool must never be
/// destroyed. One thread may use it at a time.
class WorkerPool {
 public:
  /// Works on `job` as its thread 0, and then waits only for the workers that have started on it.
  void run(const Job& job);

 private:
  /// A thread and its mailbox. After a job it spins for a while, then sleeps.
  class alignas(kCacheSeparation) Worker {
   public:
    /// If the system cannot create the thread, this worker never takes an offer, and the other
    /// threads do its share.
    explicit Worker(int thread_index);

    void offer(const Job& job);
    /// Withdraws the offer or, if the worker has already taken the job, waits until it has
    /// finished.
    void dismiss();

   private:
    enum State : uint32_t { Idle, Asleep, Offered, Working };

    [[noreturn]] void serve(int thread_index);
    bool advance(State from, State to);

    std::atomic<State> state_ = Idle;
    const Job* job_ = nullptr;
  };

  std::deque<Worker> workers_;
};

}  // namespace braze::runtime
