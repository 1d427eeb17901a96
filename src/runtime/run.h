#pragma once

#include "runtime/loaded_artifact.h"
#include "runtime/workspace.h"

namespace braze::runtime {

/// Calls the artifact's code on the tensors that `workspace` has bound. Fails if a kernel faults.
void run(const LoadedArtifact& artifact, Workspace& workspace);

}  // namespace braze::runtime
