#pragma once

// Runs a model on the CPU.

#include <cstdint>
#include <functional>

#include "runtime/artifact/loaded_artifact.h"
#include "runtime/execution/tensor_binding.h"
#include "runtime/execution/workspace.h"

namespace braze::runtime {

/// Called just before and just after each launch, on the thread that runs the model.
using LaunchObserver = std::function<void(bool has_ended, int64_t tasks, size_t launch)>;

/// Calls the artifact's code on the tensors of `binding`. Fails if a kernel faults,
/// or if the run is stopped.
void run(const LoadedArtifact& artifact, TensorBinding& binding, Workspace& workspace,
         const LaunchObserver* observer = nullptr);

}  // namespace braze::runtime
