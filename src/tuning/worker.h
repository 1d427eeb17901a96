#pragma once

// Candidates run in processes of their own, so that a crash or a hang costs only one.

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace braze::tuning {

/// Takes an encoded Question and a time limit, and gives the encoded Answer. Nothing means that the
/// worker was lost, through no fault of the candidate; the next call may reach another machine.
using Worker = std::function<std::optional<std::string>(const std::string&, double)>;

/// The argument that makes the `braze` command a worker.
constexpr const char* kWorkerCommand = "tuning-worker";

/// Answers the questions that arrive on standard input, a socket, until it closes.
void serve();

/// A worker on this machine. Its process starts when it is needed, and again after it has died.
class WorkerProcess {
 public:
  /// `command` runs `braze`. The process keeps to `cores`, unless there are none.
  WorkerProcess(std::vector<std::string> command, std::vector<int> cores, int threads);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess() { stop(); }

  /// A crash or a timeout is an Answer too.
  std::string ask(const std::string& question, double time_limit);

 private:
  void start();
  /// Returns its wait status.
  int stop();

  std::vector<std::string> command_;
  std::vector<int> cores_;
  int threads_;
  pid_t process_ = 0;
  int socket_ = -1;
};

/// As many as there are whole sets of cores for this process's thread count, or one for a GPU.
std::vector<Worker> local_workers(const std::vector<std::string>& command, bool is_gpu);

}  // namespace braze::tuning
