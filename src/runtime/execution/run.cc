#include "runtime/execution/run.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "runtime/execution/fault.h"
#include "runtime/execution/host_program.h"
#include "runtime/threads/threads.h"
#include "runtime/threads/turn.h"

namespace braze::runtime {
namespace {

class CpuRun final : public HostProgram {
 public:
  CpuRun(const LoadedArtifact& artifact, TensorBinding& binding, Workspace& workspace,
         const LaunchObserver* observer)
      : HostProgram(binding, binding.buffers()),
        workspace_(workspace),
        threads_(thread_limit(binding_.options())),
        helpers_((binding_.options().flags & BRAZE_RUN_ON_OPENMP) != 0 ? Helpers::OpenMP
                                                                       : Helpers::Own),
        scratch_(workspace.reserve_scratch(binding_.scratch_bytes(), threads_.count)),
        observer_(observer) {
    weights = artifact.weights().data();
    arena = workspace.reserve_arena(binding.arena_bytes());
    fault = &record_;
    launch = launch_tasks;
  }

 private:
  static void launch_tasks(braze_call* call, braze_kernel kernel, const void* arguments,
                           int64_t tasks, int64_t cycles) {
    CpuRun& self = *static_cast<CpuRun*>(call);
    const ThreadLimit threads = self.threads_for(cycles);
    if (self.observer_ != nullptr) (*self.observer_)(false, tasks, self.launch_number);
    run_tasks({.kernel = kernel,
               .arguments = arguments,
               .tasks = tasks,
               .cycles = cycles,
               .scratch = self.scratch_.start,
               .scratch_stride = self.scratch_.stride,
               .poll = self.poll_},
              threads, self.helpers_);
    if (self.observer_ != nullptr) (*self.observer_)(true, tasks, self.launch_number);
  }

  /// Waits for a turn once the run has proved long enough to be worth a switch of threads.
  ThreadLimit threads_for(int64_t cycles) {
    constexpr int64_t kShortRunCycles = 500'000;
    if (!turn_) {
      cycles_ += std::min(cycles, kShortRunCycles);
      if (cycles_ < kShortRunCycles) return threads_;
      turn_.emplace();
    }
    const int spare = Turn::spare_processors().value_or(threads_.count);
    return {std::clamp(spare, 1, threads_.count), threads_.is_explicit};
  }

  void* block_memory(size_t slot, size_t bytes, size_t kept) override {
    return workspace_.reserve_block(slot, bytes, kept);
  }

  void grow_scratch(size_t bytes) override {
    if (bytes > scratch_.stride) scratch_ = workspace_.reserve_scratch(bytes, threads_.count);
  }

  void copy_to_host(void* to, const void* from, size_t bytes) override {
    check_faults();
    std::memcpy(to, from, bytes);
  }

  void check_faults() override {
    if (record_.code != BRAZE_FAULT_NONE) report_fault(record_, binding_.descriptor());
  }

  Workspace& workspace_;
  ThreadLimit threads_;
  Helpers helpers_;
  Workspace::Scratch scratch_;
  const LaunchObserver* observer_;
  braze_fault record_ = {};
  int64_t cycles_ = 0;
  std::optional<Turn> turn_;
};

}  // namespace

void run(const LoadedArtifact& artifact, TensorBinding& binding, Workspace& workspace,
         const LaunchObserver* observer) {
  CpuRun(artifact, binding, workspace, observer).execute();
}

}  // namespace braze::runtime
