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
  /// Does the job as its member 0, and waits only for those workers that have joined in.
  void run(const Job& job);

 private:
  /// A thread and its mailbox. After a job it spins for a while, then sleeps.
  class alignas(kCacheSeparation) Worker {
   public:
    /// If the system refuses a thread, this worker never takes an offer, and others do its share.
    explicit Worker(int member);

    void offer(const Job& job);
    /// Takes the offer back, or waits until the worker is done with it.
    void dismiss();

   private:
    enum State : uint32_t { Idle, Asleep, Offered, Working };

    [[noreturn]] void serve(int member);
    bool advance(State from, State to);

    std::atomic<State> state_ = Idle;
    const Job* job_ = nullptr;
  };

  std::deque<Worker> workers_;
};

}  // namespace braze::runtime
