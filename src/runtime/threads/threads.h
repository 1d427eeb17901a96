#pragma once

// The process's thread limit, and the choice of threads for each stretch of launches.

#include "braze/runtime.h"
#include "runtime/threads/launch_queue.h"
#include "runtime/threads/team_sizes.h"

namespace braze::runtime {

struct ThreadLimit {
  int count;
  /// Whether the user set the count. If so, the size of the host's OpenMP team does not lower it.
  bool is_explicit;
};

ThreadLimit thread_limit();
/// The limit for a run with these options.
ThreadLimit thread_limit(const braze_run_options& options);
/// A count below 1 restores the default.
void set_thread_limit(int count);

/// Whose threads help the caller.
enum class Helpers : uint8_t {
  Own,
  /// The threads of the process's libgomp, or the runtime's own if those cannot be used.
  OpenMP,
};

/// How many threads a run that starts now can expect, which is what it should cut its work for.
int expected_threads(ThreadLimit limit, Helpers helpers);

/// Runs every launch of `queue`, unless the team's poll stops the run, and leaves the queue empty.
/// Uses as many of the team's seats as the estimated costs justify, or fewer if `sizes` has seen
/// that fewer are faster. `is_explicit` is the limit's.
void run_queue(LaunchQueue& queue, Team team, bool is_explicit, Helpers helpers,
               TeamSizes* sizes = nullptr);

}  // namespace braze::runtime
