#pragma once

// Runs artifacts on other CPUs, in a child process under qemu.

#include <sys/types.h>

#include <string>
#include <vector>

#include "braze/compiler.h"
#include "braze/executable.h"
#include "target/target.h"

namespace braze::test {

/// A CPU for qemu to emulate, and how the runtime is used on it.
struct Machine {
  CpuFamily family = CpuFamily::Arm;
  /// qemu's name for the CPU. The default has nothing beyond ARMv8.0-A.
  std::string cpu = "cortex-a53";
  int page_bytes = 4096;
  int threads = 2;
  /// Whether every run after the first rounds floats upward.
  bool rounds_upward = false;
};

/// An artifact that libbraze_rt has loaded under qemu. The runtime's refusals throw Error. If the
/// process dies, for example of an illegal instruction, a plain std::runtime_error is thrown.
class Guest {
 public:
  explicit Guest(const Artifact& artifact, const Machine& machine = {});

  [[nodiscard]] const std::string& target() const { return target_; }
  [[nodiscard]] Executable::Outputs run(const NamedTensors& inputs) const;
  /// The number of threads in the process, including qemu's own.
  [[nodiscard]] int thread_count() const;

 private:
  /// A child whose standard input and output are the other end of `socket`.
  struct Process {
    explicit Process(std::vector<std::string> command);
    Process(const Process&) = delete;
    Process& operator=(const Process&) = delete;
    ~Process();

    pid_t id = 0;
    int socket = -1;
  };

  /// Saves an artifact to a temporary file, and deletes the file on destruction.
  struct Saved {
    explicit Saved(const Artifact& artifact);
    Saved(const Saved&) = delete;
    Saved& operator=(const Saved&) = delete;
    ~Saved();

    std::string path;
  };

  void send(const void* data, size_t bytes) const;
  void send_count(size_t count) const { send(&count, sizeof count); }
  void receive(void* data, size_t bytes) const;
  [[nodiscard]] size_t receive_count() const;
  [[nodiscard]] std::string receive_text() const;
  void throw_if_refused() const;

  Saved file_;
  Process process_;
  std::string target_;
};

}  // namespace braze::test
