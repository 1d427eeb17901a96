#pragma once

// With more callers than processors, the system would interleave all their runs, so that each one
// is slow and loses its caches. They take turns instead, in the order that they came.

#include <chrono>
#include <condition_variable>
#include <optional>

namespace braze::runtime {

/// One run's place in the process's queue. As many runs have a turn as there are processors. A turn
/// lapses after `kLength`: its run goes on, but holds no other back. So nobody waits for ever, and
/// a short request does not wait for a long one to end.
class Turn {
 public:
  static constexpr auto kLength = std::chrono::milliseconds(20);

  /// Waits for the turn of a run that can use this many `seats`.
  explicit Turn(int seats);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

  /// Tells how many seats the run can use from now on.
  void want(int seats);

  /// How many of its `seats` a run with a turn may fill. The runs in the queue share the processors
  /// equally, and what a narrow one cannot use goes to the others. A lone run may have more threads
  /// than there are processors.
  [[nodiscard]] static int allowance(int seats);

 private:
  using Clock = std::chrono::steady_clock;

  /// When this may start, unless an earlier run ends first. Nothing while an earlier one waits.
  [[nodiscard]] std::optional<Clock::time_point> earliest_start() const;
  static void wake_first_waiter();
  static void share_processors();

  int wanted_;
  std::optional<Clock::time_point> start_;
  std::condition_variable has_changed_;
  Turn* next_ = nullptr;
};

}  // namespace braze::runtime
