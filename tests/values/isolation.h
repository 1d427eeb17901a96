#pragma once

#include <functional>
#include <string>

namespace braze::test {

/// Runs `work` in a child process and returns its result, or "crash: " and the cause if the child
/// dies. The child is killed after `cpu_seconds` of CPU time, or ten times as long by the clock.
std::string isolated(const std::function<std::string()>& work, int cpu_seconds);

}  // namespace braze::test
