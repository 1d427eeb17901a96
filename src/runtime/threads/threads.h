#pragma once

// The process's thread limit, and the choice of threads for each launch.

#include "braze/runtime.h"
#include "runtime/threads/job.h"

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

/// Runs every task, unless the launch's poll stops the run. Uses as many threads, up to `limit`, as
/// the estimated cost justifies. The process has one set of helper threads: a launch that finds
/// them busy runs on the calling thread alone.
void run_tasks(const CpuLaunch& launch, ThreadLimit limit, Helpers helpers) noexcept;

}  // namespace braze::runtime
