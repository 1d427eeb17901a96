#pragma once

// Dense copies in host memory, for the ports that the code cannot use where they lie.

#include "runtime/execution/tensor_binding.h"
#include "runtime/execution/workspace.h"

namespace braze::runtime {

/// Points each of the binding's staged ports at a copy, and fills those of the inputs.
void stage(TensorBinding& binding, Workspace& workspace);

/// After a run has succeeded, copies the staged outputs to the caller's memory.
void commit(TensorBinding& binding);

}  // namespace braze::runtime
