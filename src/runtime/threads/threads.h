#pragma once

#include "runtime/threads/job.h"

namespace braze::runtime {

struct ThreadLimit {
  int count;
  /// Asked for by the user, and so not lowered to the size of the host's OpenMP team.
  bool is_explicit;
};

ThreadLimit thread_limit();
/// A count below 1 restores the default.
void set_thread_limit(int count);

/// Whose threads help the caller.
enum class Helpers : uint8_t {
  Own,
  /// Those of the libgomp that the process has loaded, unless it has none that can serve.
  OpenMP,
};

/// Runs every task, unless the launch's poll stops it, on as many threads within `limit` as the
/// work pays for. The process has one team of threads: a launch that finds it busy runs on the
/// calling thread alone.
void run_tasks(const Launch& launch, ThreadLimit limit, Helpers helpers) noexcept;

}  // namespace braze::runtime
