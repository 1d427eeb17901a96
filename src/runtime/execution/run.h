#pragma once

// Runs a model on the CPU.

#include <chrono>
#include <cstdint>
#include <functional>

#include "runtime/artifact/loaded_artifact.h"
#include "runtime/execution/tensor_binding.h"
#include "runtime/execution/workspace.h"

namespace braze::runtime {

struct ObservedLaunch : CpuLaunch {
  /// A chain with one band makes a launch for each link. They have one number, but each has its own
  /// position in the program.
  int64_t position;
  bool starts_stretch;
  /// Enough for any piece of the launch.
  void* scratch;
};

/// Lets a profiler time launches, which then run one at a time.
class LaunchObserver {
 public:
  virtual ~LaunchObserver() = default;
  /// Has to run the launch's tasks: by `run_as_usual`, or on this thread.
  virtual void observe(const ObservedLaunch& launch, const std::function<void()>& run_as_usual) = 0;
  /// Hears how long a link took in one of a chain's several bands. Any thread may call this.
  virtual void add_link_time(int64_t /*position*/, std::chrono::nanoseconds /*time*/) {}
};

/// Calls the artifact's code on the tensors of `binding`. Fails if a kernel faults,
/// or if the run is stopped.
void run(const LoadedArtifact& artifact, TensorBinding& binding, Workspace& workspace,
         LaunchObserver* observer = nullptr);

}  // namespace braze::runtime
