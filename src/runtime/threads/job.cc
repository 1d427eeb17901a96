#include "runtime/threads/job.h"

#include <algorithm>

namespace braze::runtime {
namespace {

/// A piece should cost much more than fetching a share's cache line from another core.
constexpr int64_t kSmallestPieceCycles = 4'000;

/// Rounding and the flushing of subnormals are set for each thread. Helpers borrow the caller's
/// settings, or results would depend on who ran which task.
class BorrowedFloatMode {
 public:
  explicit BorrowedFloatMode(const femode_t& mode) {
    fegetmode(&own_);
    fesetmode(&mode);
  }
  BorrowedFloatMode(const BorrowedFloatMode&) = delete;
  BorrowedFloatMode& operator=(const BorrowedFloatMode&) = delete;
  ~BorrowedFloatMode() { fesetmode(&own_); }

 private:
  femode_t own_;
};

}  // namespace

Job::Job(const CpuLaunch& launch, std::span<TaskShare> shares) : launch_(launch), shares_(shares) {
  const auto tasks_in = [&](int64_t cycles) {
    return std::max<int64_t>(launch.tasks / std::max<int64_t>(launch.cycles / cycles, 1), 1);
  };
  smallest_piece_ = tasks_in(kSmallestPieceCycles);
  largest_piece_ = tasks_in(kCyclesBetweenPolls);
  cycles_per_task_ = launch.cycles / launch.tasks;
  fegetmode(&float_mode_);

  int64_t next = 0;
  for (int thread_index = 0; thread_index < thread_count(); ++thread_index) {
    shares[thread_index].next.store(next, std::memory_order_relaxed);
    next += launch.tasks / thread_count() + (thread_index < launch.tasks % thread_count() ? 1 : 0);
    shares[thread_index].end = next;
  }
}

void Job::work(int thread_index) const {
  const BorrowedFloatMode mode(float_mode_);
  for (TaskShare& share : shares_.subspan(thread_index)) drain(share, thread_index);
  for (TaskShare& share : shares_.first(thread_index)) drain(share, thread_index);
}

// Relaxed order is enough: tasks are independent, and WorkerPool and OpenMP synchronise the threads
// at the job's start and end.
void Job::drain(TaskShare& share, int thread_index) const {
  void* scratch = launch_.scratch + thread_index * launch_.scratch_stride;
  int64_t begin = share.next.load(std::memory_order_relaxed);
  while (begin < share.end) {
    const int64_t left = share.end - begin;
    const int64_t piece = std::min(left, std::clamp(left / 2, smallest_piece_, largest_piece_));
    if (!share.next.compare_exchange_weak(begin, begin + piece, std::memory_order_relaxed))
      continue;
    launch_.kernel(launch_.arguments, begin, begin + piece, scratch);
    begin += piece;
    if (thread_index != 0) continue;
    launch_.poll.count(piece * cycles_per_task_);
    if (launch_.poll.has_stopped()) return discard_tasks();
  }
}

void Job::discard_tasks() const {
  for (TaskShare& share : shares_) share.next.store(share.end, std::memory_order_relaxed);
}

}  // namespace braze::runtime
