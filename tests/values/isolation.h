#pragma once

#include <functional>
#include <string>

namespace braze::test {

/// What `work` returns in a child process; or, if that dies, "crash: " and how. It is killed after
/// `cpu_seconds` of its own, or ten times as long by the clock.
std::string isolated(const std::function<std::string()>& work, int cpu_seconds);

}  // namespace braze::test
