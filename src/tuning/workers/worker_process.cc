// The tuner's side of a local worker: starting its process, asking it, and stopping it.

#include <sched.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <memory>

#include "braze/runtime.h"
#include "ir/diagnostics.h"
#include "runtime/host.h"
#include "tuning/clock.h"
#include "tuning/protocol/channel.h"
#include "tuning/protocol/messages.h"
#include "tuning/workers/worker.h"

namespace braze::tuning {
namespace {

/// A null-terminated array, as for `argv`, that points into `words`.
std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(int threads) {
  std::vector<std::string> variables = {fmt::format("BRAZE_NUM_THREADS={}", threads)};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (!variable.starts_with("BRAZE_NUM_THREADS=") && !variable.starts_with("BRAZE_DUMP="))
      variables.emplace_back(variable);
  }
  return variables;
}

std::vector<int> allowed_cores() {
  cpu_set_t allowed;
  std::vector<int> cores;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return cores;
}

}  // namespace

WorkerProcess::WorkerProcess(std::vector<std::string> command, std::vector<int> cores, int threads)
    : command_(std::move(command)), cores_(std::move(cores)), threads_(threads) {
  command_.emplace_back(kWorkerCommand);
}

void WorkerProcess::start() {
  std::array<int, 2> ends = {};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    refuse("cannot start a tuning worker: {}", std::strerror(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  // The worker gets its own process group, so that Ctrl-C does not kill it and get recorded as a
  // candidate's crash.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  std::vector<std::string> variables = environment_with(threads_);
  pid_t process = 0;
  const int error = posix_spawn(&process, command_[0].c_str(), &actions, &attributes,
                                pointers_to(command_).data(), pointers_to(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    refuse("cannot start a tuning worker: {}: {}", command_[0], std::strerror(error));
  }
  process_ = process;
  socket_ = ends[0];

  // Pinning after the spawn is soon enough: the worker starts its thread pool only after its first
  // question, and those threads inherit the affinity.
  cpu_set_t reserved;
  CPU_ZERO(&reserved);
  for (const int core : cores_) CPU_SET(core, &reserved);
  if (!cores_.empty()) sched_setaffinity(process_, sizeof reserved, &reserved);
}

int WorkerProcess::stop() {
  if (process_ == 0) return 0;
  int status = 0;
  kill(process_, SIGKILL);
  while (waitpid(process_, &status, 0) < 0 && errno == EINTR) {
  }
  close(socket_);
  process_ = 0;
  return status;
}

std::string WorkerProcess::ask(const std::string& question, double time_limit) {
  if (process_ == 0) start();
  const auto began = Clock::now();
  if (send_message(socket_, question, time_limit)) {
    if (auto answer = receive_message(socket_, time_limit)) return *std::move(answer);
  }
  const int status = stop();
  if (seconds_since(began) >= time_limit)
    return encode(Answer{fmt::format("it took more than {:g} s", time_limit)});
  return encode(Answer{
      WIFSIGNALED(status) ? fmt::format("its process died of signal {}", WTERMSIG(status))
                          : fmt::format("its process exited with status {}", WEXITSTATUS(status))});
}

std::vector<Worker> local_workers(const std::vector<std::string>& command, bool is_gpu) {
  const std::vector<int> cores = allowed_cores();
  const int threads = braze_get_num_threads();
  const int count = is_gpu ? 1 : std::max(runtime::usable_processors() / threads, 1);
  const auto share = static_cast<ptrdiff_t>(cores.size() / count);
  std::vector<Worker> workers;
  for (auto first = cores.begin(); std::ssize(workers) < count; first += share) {
    const auto process =
        std::make_shared<WorkerProcess>(command, std::vector(first, first + share), threads);
    workers.emplace_back([process](const std::string& question, double time_limit) {
      return process->ask(question, time_limit);
    });
  }
  return workers;
}

}  // namespace braze::tuning
