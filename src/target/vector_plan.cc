#include "target/vector_plan.h"

#include <algorithm>
#include <cmath>

#include "ir/kernel/estimate.h"

namespace braze {
namespace {

/// The slowdown from vectorising an outer axis, which moves a row's values from registers to
/// memory.
constexpr double kStripPenalty = 1.25;
/// Threads that split a contiguous axis take whole cache lines.
constexpr int kElementsPerLine = 16;

VectorPlan plan_inner(const Axes& outer, const std::vector<Sweep>& sweeps, int lanes,
                      const MachineModel& machine) {
  const auto has_inner_axes = [&](const Sweep& sweep) { return sweep.axes.size() > outer.size(); };
  const bool has_rows = std::ranges::any_of(sweeps, has_inner_axes);
  VectorPlan plan;
  for (const Sweep& sweep : sweeps) {
    std::optional<Index> best;
    double least = sweep_cycles(sweep, best, lanes, machine);
    // A row's scalar work overlaps with its loops.
    if (has_rows && !has_inner_axes(sweep)) least /= 2 * lanes;
    for (const Index& axis : sweep.axes) {
      const double cycles = sweep_cycles(sweep, axis, lanes, machine);
      if (contains(outer, axis) || cycles > least) continue;
      best = axis;
      least = cycles;
    }
    plan.axes.push_back(best);
    plan.cycles += least;
  }
  return plan;
}

}  // namespace

double typical_extent(const Index& axis) {
  constexpr int64_t kModestSize = 64;
  return std::max(estimate(extent_of(axis), kModestSize), 1.0);
}

double vector_count(const Index& axis, int lanes) {
  const double vectors = typical_extent(axis) / lanes;
  const Index& extent = extent_of(axis);
  if (extent.constant() || extent % lanes == 0) return std::ceil(vectors);
  return std::max(vectors + 0.5, 1.0);
}

double access_cycles(const Access& access, const Index& axis, int lanes,
                     const MachineModel& machine) {
  switch (stride_along(access, axis)) {
    case Stride::Zero:
      return machine.broadcast_load;
    case Stride::Unit:
      return access.is_store ? machine.vector_store : machine.vector_load;
    case Stride::Other:
      break;
  }
  const double step = std::abs(
      static_cast<double>(coefficient_of(access.offset, axis).value_or(0).constant().value_or(0)));
  const bool is_picked = !access.is_store && !contains(access.gathered_by, axis) && step > 1 &&
                         step <= kLongestShuffledStride;
  if (is_picked) return std::min<double>(step, lanes) * machine.element_load;
  return lanes * (access.is_store ? machine.element_store : machine.element_load);
}

double shuffled_cycles(const Access& access, const Axes& axes, const Index& axis, int lanes,
                       const MachineModel& machine) {
  if (!access.gathered_by.empty()) return INFINITY;
  if (interleaved_axis(access, axes, axis)) return machine.shuffle;
  double cycles = INFINITY;
  for (const Index& other : axes) {
    if (access.is_store || coefficient_of(access.offset, other) != Index(1)) continue;
    // A square that is only partly filled still takes a load for each lane.
    const double filled = typical_extent(other) / vector_count(other, lanes);
    cycles = std::min(cycles, machine.shuffle + machine.element_load * (lanes / filled - 1));
  }
  return cycles;
}

double sweep_cycles(const Sweep& sweep, const std::optional<Index>& axis, int lanes,
                    const MachineModel& machine, bool is_pointwise) {
  const double points = estimate_points(sweep.axes);
  double per_step = machine.cycles({.instructions = static_cast<double>(sweep.instructions)});
  if (!axis)
    return points * (per_step + static_cast<double>(sweep.accesses.size()) * machine.element_load);
  // A sweep interleaves or transposes, but does not do both.
  const auto interleaves = [&](const Access& access) {
    return interleaved_axis(access, sweep.axes, *axis).has_value();
  };
  const bool any_interleaves = is_pointwise && std::ranges::any_of(sweep.accesses, interleaves);
  for (const Access& access : sweep.accesses) {
    double cycles = access_cycles(access, *axis, lanes, machine);
    if (sweep.is_product && access.is_constant && access.is_exact)
      cycles = std::min(cycles, machine.vector_load);
    if (is_pointwise && cycles > machine.shuffle && interleaves(access) == any_interleaves)
      cycles = std::min(cycles, shuffled_cycles(access, sweep.axes, *axis, lanes, machine));
    per_step += cycles;
  }
  // An axis that may be any length below a vector's takes a mask at every access.
  if (!extent_of(*axis).constant() && prove_at_most(extent_of(*axis), lanes / 2))
    per_step += machine.shuffle * static_cast<double>(sweep.accesses.size());
  const double per_run = vector_count(*axis, lanes) * per_step +
                         (contains(sweep.reduced, *axis) ? machine.lane_fold : 1);
  return points / typical_extent(*axis) * per_run;
}

bool bounds_another(const Index& axis, const std::vector<Sweep>& sweeps) {
  return std::ranges::any_of(sweeps, [&](const Sweep& sweep) {
    return std::ranges::any_of(sweep.axes,
                               [&](auto& other) { return mentions(extent_of(other), axis); });
  });
}

bool is_small_window(const Axes& axes) {
  constexpr int kMostTaps = 49;
  constexpr int kLongestSide = 9;
  return std::ranges::all_of(axes,
                             [](const Index& axis) {
                               return extent_of(axis).constant().value_or(kLongestSide + 1) <=
                                      kLongestSide;
                             }) &&
         estimate_points(axes) <= kMostTaps;
}

std::vector<VectorPlan> vector_plans(const Axes& outer, const std::vector<Sweep>& sweeps, int lanes,
                                     const MachineModel& machine) {
  std::vector<VectorPlan> plans = {plan_inner(outer, sweeps, lanes, machine)};
  for (const Index& axis : outer) {
    if (bounds_another(axis, sweeps)) continue;
    VectorPlan plan{axis, {sweeps.size(), axis}};
    for (const Sweep& sweep : sweeps) {
      const bool has_inner_axes = sweep.axes.size() > outer.size();
      plan.cycles +=
          sweep_cycles(sweep, axis, lanes, machine, sweeps.size() == 1 && !has_inner_axes) *
          (has_inner_axes ? kStripPenalty : 1);
    }
    // On a tie the later axis goes first, since it has the shorter strides.
    plans.insert(std::ranges::lower_bound(plans, plan.cycles, {}, &VectorPlan::cycles), plan);
  }
  for (VectorPlan& plan : plans) plan.lanes = lanes;
  return plans;
}

double estimate_parallelism(const Axes& outer, const VectorPlan& plan, int64_t symbol_value) {
  double pieces = 1;
  for (const Index& axis : outer) {
    const double extent = estimate(extent_of(axis), symbol_value);
    const bool by_lines = axis == plan.outer_axis && extent_of(axis).constant();
    pieces *= std::max(by_lines ? extent / std::max(plan.lanes, kElementsPerLine) : extent, 1.0);
  }
  return pieces;
}

}  // namespace braze
