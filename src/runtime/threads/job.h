#pragma once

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
struct Launch {
  braze_kernel kernel;
  const void* arguments;
  int64_t tasks;
  int64_t cycles;
  /// Thread `i` works at `scratch + i * scratch_stride`.
  std::byte* scratch;
  size_t scratch_stride;
  /// Only for the thread that makes the launch.
  StopPoll& poll;
};

/// The tasks of one thread's share that nobody has taken yet.
struct alignas(kCacheSeparation) Share {
  std::atomic<int64_t> next;
  int64_t end;
};

/// A launch, divided among members that may come late or never.
///
/// A member starts on its own contiguous share, which is the same at every launch of that size, so
/// that it finds its data still in its cache. Then it helps with the others' shares. Everyone takes
/// half of what is left of a share at a time: few pieces, and small ones at the end. No piece is
/// so long that it would keep a run from stopping.
class Job {
 public:
  /// Has one member for each of `shares`, which it borrows.
  Job(const Launch& launch, std::span<Share> shares);

  [[nodiscard]] int members() const { return static_cast<int>(shares_.size()); }

  /// Returns when no task is left to take. Member 0 is the thread that made the job. If its
  /// poll says to stop, it discards the tasks that are left.
  void work(int member) const;

 private:
  void drain(Share& share, int member) const;
  void discard_tasks() const;

  Launch launch_;
  std::span<Share> shares_;
  int64_t smallest_piece_;
  int64_t largest_piece_;
  int64_t cycles_per_task_;
  femode_t float_mode_;
};

}  // namespace braze::runtime
