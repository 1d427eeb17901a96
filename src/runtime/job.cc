#include "runtime/job.h"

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
  const int64_t pieces = std::max<int64_t>(launch.cycles / kSmallestPieceCycles, 1);
  smallest_piece_ = std::max<int64_t>(launch.tasks / pieces, 1);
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
  void* scratch = launch_.scratch + member * launch_.scratch_stride;
  for (Share& share : shares_.subspan(member)) drain(share, scratch);
  for (Share& share : shares_.first(member)) drain(share, scratch);
}

// Relaxed order is enough: tasks are independent, and whoever runs the job orders its start and
// end.
void Job::drain(Share& share, void* scratch) const {
  int64_t begin = share.next.load(std::memory_order_relaxed);
  while (begin < share.end) {
    const int64_t left = share.end - begin;
    const int64_t end = begin + std::min(left, std::max(left / 2, smallest_piece_));
    if (share.next.compare_exchange_weak(begin, end, std::memory_order_relaxed)) {
      launch_.kernel(launch_.arguments, begin, end, scratch);
      begin = end;
    }
  }
}

}  // namespace braze::runtime
