#pragma once

// What a simulation of more cores needs: a run's tasks, as it would cut them, and their times.

#include <vector>

#include "braze/executable.h"

namespace braze::explain {

struct TimedLaunch {
  /// The launch's position in the program. A chain counts as its last link.
  int64_t number;
  /// The earlier launches of the run that this waits for, directly or not, by their order. Every
  /// launch before `first_free` is waited for too.
  std::vector<size_t> after;
  size_t first_free;
  /// How many threads the runtime would cut it for, or 0 if only the caller would run it.
  int shares;
  /// The time of each of the smallest pieces that a thread may take.
  std::vector<double> seconds;
};

struct TaskTimes {
  std::vector<TimedLaunch> launches;
  /// The time that the run spends outside its launches.
  double host_seconds;
};

/// Runs a CPU's `executable` on this thread alone, with its work cut for `threads`. Each time is
/// the least of several runs.
TaskTimes time_tasks(const Executable& executable, const NamedTensors& inputs, int threads);

}  // namespace braze::explain
