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

Job::Job(const Launch& launch, std::span<Share> shares) : launch_(launch), shares_(shares) {
  const auto tasks_in = [&](int64_t cycles) {
    return std::max<int64_t>(launch.tasks / std::max<int64_t>(launch.cycles / cycles, 1), 1);
  };
  smallest_piece_ = tasks_in(kSmallestPieceCycles);
  largest_piece_ = tasks_in(kCyclesBetweenPolls);
  cycles_per_task_ = launch.cycles / launch.tasks;
  fegetmode(&float_mode_);

  int64_t next = 0;
  for (int member = 0; member < members(); ++member) {
    shares[member].next.store(next, std::memory_order_relaxed);
    next += launch.tasks / members() + (member < launch.tasks % members() ? 1 : 0);
    shares[member].end = next;
  }
}

void Job::work(int member) const {
  const BorrowedFloatMode mode(float_mode_);
  for (Share& share : shares_.subspan(member)) drain(share, member);
  for (Share& share : shares_.first(member)) drain(share, member);
}

// Relaxed order is enough: tasks are independent, and whoever runs the job orders its start and
// end.
void Job::drain(Share& share, int member) const {
  void* scratch = launch_.scratch + member * launch_.scratch_stride;
  int64_t begin = share.next.load(std::memory_order_relaxed);
  while (begin < share.end) {
    const int64_t left = share.end - begin;
    const int64_t piece = std::min(left, std::clamp(left / 2, smallest_piece_, largest_piece_));
    if (!share.next.compare_exchange_weak(begin, begin + piece, std::memory_order_relaxed))
      continue;
    launch_.kernel(launch_.arguments, begin, begin + piece, scratch);
    begin += piece;
    if (member != 0) continue;
    launch_.poll.count(piece * cycles_per_task_);
    if (launch_.poll.has_stopped()) return discard_tasks();
  }
}

void Job::discard_tasks() const {
  for (Share& share : shares_) share.next.store(share.end, std::memory_order_relaxed);
}

}  // namespace braze::runtime
