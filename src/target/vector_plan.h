#pragma once

// Choosing the axis that a kernel's vector lanes go on.

#include <optional>
#include <vector>

#include "ir/kernel/sweeps.h"
#include "target/machine_model.h"

namespace braze {

/// Whether loops over `axes` are short enough to unroll fully, as a pool's or a small filter's are.
bool is_small_window(const Axes& axes);

/// Where the vector lanes go: on one outer axis throughout, or on an inner axis of each sweep.
struct VectorPlan {
  std::optional<Index> outer_axis;
  /// The vector axis of each sweep. None means scalar code.
  std::vector<std::optional<Index>> axes;
  /// The kernel's time on one core, with its data in the cache.
  double cycles = 0;
  int lanes = 1;
};

/// Every plan, the cheapest first.
std::vector<VectorPlan> vector_plans(const Axes& outer, const std::vector<Sweep>& sweeps, int lanes,
                                     const MachineModel& machine);
inline VectorPlan plan_vectors(const Axes& outer, const std::vector<Sweep>& sweeps, int lanes,
                               const MachineModel& machine) {
  return vector_plans(outer, sweeps, lanes, machine).front();
}

/// How many independent pieces of work the `outer` axes give under `plan`, if each symbolic size is
/// `symbol_value`. The default is small, since a batch often is.
double estimate_parallelism(const Axes& outer, const VectorPlan& plan,
                            int64_t symbol_value = kCpuModel.batch);

}  // namespace braze
