#pragma once

// Choosing the axis that a kernel's vector lanes go on.

#include <optional>
#include <vector>

#include "ir/kernel/sweeps.h"
#include "target/machine_model.h"

namespace braze {

/// The length of `axis`, where it matters how well vectors are filled. A symbolic size counts as
/// modest, since vectors along a short axis lose much, and along a long one gain little.
double typical_extent(const Index& axis);
/// How many vectors it takes to cover the `typical_extent` of `axis`.
double vector_count(const Index& axis, int lanes);

/// The cycles to load or store one vector along `axis`, in place.
double access_cycles(const Access& access, const Index& axis, int lanes,
                     const MachineModel& machine);
/// The same by contiguous accesses and shuffles, in pointwise work over `axes`. Infinite unless the
/// access is interleaved, or is a load that can be transposed in registers.
double shuffled_cycles(const Access& access, const Axes& axes, const Index& axis, int lanes,
                       const MachineModel& machine);
/// The cycles of `sweep` with its lanes on `axis`, or in scalar code.
double sweep_cycles(const Sweep& sweep, const std::optional<Index>& axis, int lanes,
                    const MachineModel& machine, bool is_pointwise = false);
/// Whether a loop's extent depends on `axis`. Such an axis cannot be vectorised or unrolled, since
/// all of its copies run the inner loops together.
bool bounds_another(const Index& axis, const std::vector<Sweep>& sweeps);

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
