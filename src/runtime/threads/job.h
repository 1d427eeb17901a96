#pragma once

// Divides the tasks of one launch among threads, with work stealing.

#include <atomic>
#include <cfenv>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/descriptor.h"
#include "runtime/execution/stop_poll.h"

namespace braze::runtime {

/// Data this far apart shares no cache line, nor the pair of lines that x86 prefetches together.
inline constexpr size_t kCacheSeparation = 128;

/// One call of `braze_call::launch`.
struct CpuLaunch {
  braze_kernel kernel;
  const void* arguments;
  int64_t tasks;
  int64_t cycles;
  /// Thread `i` works at `scratch + i * scratch_stride`.
  std::byte* scratch;
  size_t scratch_stride;
  /// Only the thread that makes the launch may use the poll.
  StopPoll& poll;
};

/// The tasks of one thread's share that nobody has taken yet.
struct alignas(kCacheSeparation) TaskShare {
  std::atomic<int64_t> next;
  int64_t end;
};

/// A launch, divided among threads. A helper thread may start late, or never.
///
/// Each thread starts on its own contiguous share of the tasks. The shares are the same at every
/// launch of that size, so a thread finds its data still in its cache. Then it helps with the
/// others' shares. Each piece that a thread takes is half of what is left of a share, which gives
/// few pieces, and small ones at the end. Pieces are capped so that a run can still be stopped.
class Job {
 public:
  /// The job has one thread for each of `shares`, which must outlive it.
  Job(const CpuLaunch& launch, std::span<TaskShare> shares);

  [[nodiscard]] int thread_count() const { return static_cast<int>(shares_.size()); }

  /// Runs tasks until none is left to take. Thread 0 must be the one that made the job: it polls,
  /// and discards the remaining tasks if the run is stopped.
  void work(int thread_index) const;

 private:
  void drain(TaskShare& share, int thread_index) const;
  void discard_tasks() const;

  CpuLaunch launch_;
  std::span<TaskShare> shares_;
  int64_t smallest_piece_;
  int64_t largest_piece_;
  int64_t cycles_per_task_;
  femode_t float_mode_;
};

}  // namespace braze::runtime
