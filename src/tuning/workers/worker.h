#pragma once

// Workers measure candidates in separate processes, so that a crash or a hang loses one candidate
// and not the whole run.

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace braze::tuning {

/// Takes an encoded Question and a time limit in seconds, and returns the encoded Answer. Returns
/// nothing if the worker was lost through no fault of the candidate; the next call may then reach
/// another machine.
using Worker = std::function<std::optional<std::string>(const std::string&, double)>;

/// The argument that makes the `braze` command a worker.
constexpr const char* kWorkerCommand = "tuning-worker";

/// A worker's main loop. Answers questions from standard input, which is a socket, until it closes.
void serve();

/// A worker on this machine. Its process starts when it is needed, and again after it has died.
class WorkerProcess {
 public:
  /// `command` runs `braze`. The process is pinned to `cores`, unless that list is empty.
  WorkerProcess(std::vector<std::string> command, std::vector<int> cores, int threads);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess() { stop(); }

  /// Returns the encoded Answer. A crash or a timeout becomes an Answer with a `failure`.
  std::string ask(const std::string& question, double time_limit);

 private:
  void start();
  /// Kills the process, and returns its wait status.
  int stop();

  std::vector<std::string> command_;
  std::vector<int> cores_;
  int threads_;
  pid_t process_ = 0;
  int socket_ = -1;
};

/// One worker for each `braze_get_num_threads()` usable cores, and at least one. A GPU gets one.
std::vector<Worker> local_workers(const std::vector<std::string>& command, bool is_gpu);

}  // namespace braze::tuning
