#pragma once

// The launches of one stretch, which a team of threads works through with no barrier between them.

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/descriptor.h"
#include "runtime/execution/stop_poll.h"
#include "runtime/threads/waiting.h"

namespace braze::runtime {

/// The least work for each thread. With less, involving a thread costs more time than it saves.
inline constexpr int64_t kCyclesPerThread = 12'000;
/// The least work that is worth moving to another core: much more than fetching a cache line.
inline constexpr int64_t kSmallestPieceCycles = 4'000;

/// One call of `braze_call::queue`, with the call's `launch_number` and `launch_after`.
struct CpuLaunch {
  braze_kernel kernel;
  const void* arguments;
  int64_t tasks;
  int64_t cycles;
  int64_t number = 0;
  uint64_t after = 0;

  [[nodiscard]] bool is_tiny() const { return cycles < kSmallestPieceCycles; }
  /// How many threads the launch is worth, if there are at most `limit`.
  [[nodiscard]] int width(int limit) const;
  /// How many tasks take about this long; at least 1.
  [[nodiscard]] int64_t tasks_in(int64_t length) const;
  /// Whether this has to wait for `earlier`.
  [[nodiscard]] bool follows(const CpuLaunch& earlier) const;
};

/// What the threads of one run need besides its launches.
struct Team {
  /// Each thread has a *seat*. The caller's is 0.
  int seats;
  /// The thread in seat `i` works at `scratch + i * scratch_stride`.
  std::byte* scratch;
  size_t scratch_stride;
  /// Only the caller may use the poll.
  StopPoll* poll;
  /// The most threads that the run may keep busy at this moment. Any thread may ask.
  int (*allowance)(int seats) = [](int seats) { return seats; };
};

/// One thread adds launches, opens the queue to a team, and clears it once every `Taker` is gone.
/// The queue keeps its memory, so a later run of the same model allocates nothing.
class LaunchQueue {
 public:
  [[nodiscard]] bool is_empty() const { return entries_.empty(); }
  [[nodiscard]] bool has_room_for(size_t word_count) const;
  /// Copies the first `word_count` words of the arguments. With 0, it borrows them.
  void add(CpuLaunch launch, size_t word_count);
  /// How many threads the launches can keep busy at one time, from 1 to `most`.
  [[nodiscard]] int useful_threads(int most) const {
    return static_cast<int>(std::clamp<int64_t>(most_abreast_ / kCyclesPerThread, 1, most));
  }

  [[nodiscard]] int64_t cycles() const { return cycles_; }
  [[nodiscard]] braze_kernel first_kernel() const { return entries_[0].kernel; }

  void open(const Team& team);
  [[nodiscard]] const Team& team() const { return team_; }
  void clear();

 private:
  friend class Taker;

  /// A launch's tasks are cut into contiguous *shares*, one for each thread that it is worth.
  struct alignas(kCacheSeparation) Entry : CpuLaunch {
    /// All tasks that the queue ever holds are numbered in order.
    int64_t first_task = 0;
    int shares = 1;
    alignas(kCacheSeparation / 2) int64_t unfinished_tasks = 0;
  };

  /// The number of the share's next task, unless that is below the share's first. What an earlier
  /// launch has left here is always below, so no cursor is ever reset.
  std::atomic_ref<int64_t> cursor(size_t entry, int share) {
    return std::atomic_ref(cursors_[share * cursors_per_share_ + entry]);
  }

  std::vector<Entry> entries_;
  std::vector<int64_t> words_;
  std::vector<int64_t> cursors_;
  size_t cursors_per_share_ = 0;
  int64_t tasks_so_far_ = 0;
  int64_t cycles_ = 0;
  /// The cycles that threads can share in the latest launches that do not wait for each other.
  int64_t abreast_ = 0;
  int64_t most_abreast_ = 0;
  CpuLaunch last_large_ = {};

  Team team_ = {};
  femode_t float_mode_ = {};
  std::atomic<bool> is_stopped_ = false;
  /// Signalled when a launch finishes, or the run is stopped.
  alignas(kCacheSeparation) EventCount progress_;
};

}  // namespace braze::runtime
