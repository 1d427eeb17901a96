#include "values/isolation.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <system_error>

namespace braze::test {
namespace {

int checked(int result) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), "cannot isolate a test");
  return result;
}

/// The child's side: runs `work`, and writes its result to `pipe`. It is noexcept so that an
/// exception ends the child, instead of unwinding into its copy of the parent's test.
[[noreturn]] void serve(const std::function<std::string()>& work, int cpu_seconds,
                        int pipe) noexcept {
  const rlimit no_core = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  rlimit time = {};
  getrlimit(RLIMIT_CPU, &time);
  time.rlim_cur = cpu_seconds;
  setrlimit(RLIMIT_CPU, &time);
  alarm(10 * cpu_seconds);
  const std::string result = work();
  _exit(write(pipe, result.data(), result.size()) == std::ssize(result) ? 0 : 1);
}

}  // namespace

std::string isolated(const std::function<std::string()>& work, int cpu_seconds) {
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC));
  std::fflush(nullptr);
  const pid_t child = checked(fork());
  if (child == 0) serve(work, cpu_seconds, ends[1]);
  close(ends[1]);

  std::string result;
  std::array<char, 4096> buffer{};
  for (ssize_t count = 0; (count = read(ends[0], buffer.data(), buffer.size())) > 0;)
    result.append(buffer.data(), count);
  close(ends[0]);
  int status = 0;
  checked(waitpid(child, &status, 0));
  if (WIFSIGNALED(status)) return std::string("crash: ") + strsignal(WTERMSIG(status));
  return status == 0 ? result : "crash: exit status " + std::to_string(WEXITSTATUS(status));
}

}  // namespace braze::test
