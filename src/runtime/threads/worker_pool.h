#pragma once

// The runtime's own threads, which all runs of the process share. They start when first needed,
// and never end. A worker that has no seat spins for a while, and then sleeps.

#include "runtime/threads/launch_queue.h"

namespace braze::runtime {

/// Works through the open `queue` on this thread, and on as many idle workers as the team's
/// allowance has room for. Returns once no worker is using the queue.
void work_with_pool(LaunchQueue& queue);

}  // namespace braze::runtime
