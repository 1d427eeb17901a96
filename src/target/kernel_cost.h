#pragma once

// What a kernel costs, to run and to compile.

#include <vector>

#include "ir/kernel/sweeps.h"
#include "target/target.h"
#include "target/vector_plan.h"

namespace braze {

/// The vector instructions for the top node of `e` alone.
int own_instructions(const Expr& e);
/// The vector instructions for all of `e`, with each common subexpression counted once.
int total_instructions(const Expr& e);

/// The cycles of one step of the stage's innermost loop, whatever the strides of its accesses.
double step_cycles(const Stage& stage, const MachineModel& machine);

/// A kernel that has no schedule yet, as the loops and the memory traffic that it would have.
struct KernelWork {
  Axes outer;
  std::vector<Sweep> sweeps;
  /// The bytes that must come from memory or go there.
  double first_bytes = 0;
  /// The bytes that a later sweep needs again, and may find in the cache.
  double repeated_bytes = 0;
  /// The same, but with each byte counted once, however often it is read again.
  double reused_bytes = 0;
  /// The share of the iterations that are in reductions of several rows for each task.
  double serial_row_share = 0;
  /// A factor on the work, by which a GPU's estimate allows for symbolic sizes being large.
  double growth = 1;
};

/// The cheaper of the kernel's best register tile and its best plain vectors.
VectorPlan best_plan(const KernelWork& kernel, const Target& target);

/// The cycles from the kernel's launch to its end, on all cores.
double launch_cycles(const KernelWork& kernel, const Target& target);

/// The estimated instructions in the kernel's code. Compile time is about proportional to this.
int64_t code_size(const Kernel& kernel);

/// Whether a GPU's rows in `sweep` are so long that a symbolic number of them is taken to be small.
/// No cache holds many of them, so they lose nothing by being cut into pieces.
bool presumes_few_rows(const Sweep& sweep, const Target& target);

}  // namespace braze
