#pragma once

#include <cstdint>

#include "braze/runtime.h"

namespace braze::runtime {

/// Some milliseconds of work. A run polls `should_stop` this often, if its tasks are small enough.
inline constexpr int64_t kCyclesBetweenPolls = 50'000'000;

/// Calls a run's `should_stop` after every kCyclesBetweenPolls of the calling thread's work.
class StopPoll {
 public:
  explicit StopPoll(const braze_run_options& options)
      : should_stop_(options.should_stop), context_(options.context) {}

  [[nodiscard]] bool has_stopped() const { return has_stopped_; }

  void count(int64_t cycles) {
    if (should_stop_ == nullptr || has_stopped_) return;
    // A recurrence may make millions of launches that are each estimated at next to nothing.
    constexpr int64_t kLeastCycles = 100;
    cycles_left_ -= cycles > kLeastCycles ? cycles : kLeastCycles;
    if (cycles_left_ > 0) return;
    cycles_left_ = kCyclesBetweenPolls;
    has_stopped_ = should_stop_(context_) != 0;
  }

 private:
  int (*should_stop_)(void*);
  void* context_;
  int64_t cycles_left_ = kCyclesBetweenPolls;
  bool has_stopped_ = false;
};

}  // namespace braze::runtime
