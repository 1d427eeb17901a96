#pragma once

#include <cstddef>
#include <functional>

namespace braze {

/// Calls `job` with each number below `count`, starting them in order, on up to `threads` threads.
/// The caller is one of those. After an exception no more jobs start, and that of the lowest number
/// is rethrown, as a plain loop would. An interruption of the caller also ends the others' jobs.
void parallel_for(size_t count, int threads, const std::function<void(size_t)>& job);

}  // namespace braze
