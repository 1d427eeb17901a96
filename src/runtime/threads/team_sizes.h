#pragma once

// Whether a short stretch gains by a thread depends on how far apart the cores are, which no
// estimate knows and which may change as the system moves threads. So the runtime finds out.

#include <array>
#include <chrono>
#include <cstdint>

#include "runtime/descriptor.h"

namespace braze::runtime {

/// Chooses the threads for one stretch that runs again and again. Now and then it times a burst of
/// runs with the present count, and a burst with half or twice as many, and keeps the faster.
class TeamSize {
 public:
  /// How many of `wanted` threads the next run gets.
  [[nodiscard]] int choose(int wanted) const;
  /// Takes in the time of that run, whose estimate was `cycles`.
  void observe(int wanted, int64_t cycles, std::chrono::nanoseconds time);

 private:
  static constexpr int kLeastRest = 2;
  enum Phase : uint8_t { Resting, TimingPresent, TimingRival };

  void end_burst(int wanted);

  /// The counts are `wanted`, halved this many times.
  int halvings_ = 0;
  int rival_ = 0;
  Phase phase_ = Resting;
  /// The runs of this burst so far, and their cycles.
  int runs_ = 0;
  int64_t cycles_ = 0;
  /// How many bursts pass before the next comparison. It grows while the present count wins.
  int rest_ = kLeastRest;
  int rested_ = 0;
  /// The least nanoseconds for an estimated cycle, in this burst and in the one before.
  double pace_ = 0;
  double present_pace_ = 0;
};

/// The TeamSize of each stretch that has run lately.
class TeamSizes {
 public:
  /// A stretch is known by its first kernel and its rough cost. Null if it is so long that all the
  /// threads which it can use will repay their cost.
  TeamSize* find(braze_kernel first, int64_t cycles, int wanted);

 private:
  struct Entry {
    uint64_t key = 0;
    TeamSize size;
  };
  std::array<Entry, 64> entries_;
};

}  // namespace braze::runtime
