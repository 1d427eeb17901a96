#include "fusion/group_cost.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace braze {
namespace {

struct Machine {
  double launch_cycles;
  double bytes_per_cycle;
  /// Work that is worth a core, and the cores that grouping provides for.
  double cycles_per_core;
  double cores;
  /// What a symbol counts as, where it decides how many pieces of work there are.
  int64_t batch;
};
constexpr Machine kCpu{
    .launch_cycles = 500, .bytes_per_cycle = 8, .cycles_per_core = 20'000, .cores = 4, .batch = 4};
/// A multiprocessor counts as two cores, since it takes two blocks to keep it busy.
constexpr Machine kGpu{.launch_cycles = 4000,
                       .bytes_per_cycle = 7,
                       .cycles_per_core = 200,
                       .cores = 256,
                       .batch = 1024};

/// The pieces of work that threads leave uneven at the end.
constexpr double kUnevenPieces = 0.1;
/// A reduction whose rows are not all tasks runs on few threads when the batch is small, and keeps
/// whole arrays where it could keep scalars.
constexpr double kSerialRowsPenalty = 1.5;

/// A group laid out as it would run.
struct Layout {
  std::vector<Sweep> sweeps;
  /// Bytes that have to move; and those that a later sweep needs again, which may still be cached.
  double first_bytes = 0;
  double repeated_bytes = 0;
  /// The loop iterations of all members, and of those that reduce several rows for each task.
  double points = 0;
  double serial_row_points = 0;
};

Layout lay_out(const Group& group, const Axes& outer,
               const std::function<bool(const Member&)>& is_stored) {
  Layout layout;
  std::vector<int> depths;
  std::vector<Access> touched;
  struct Source {
    size_t sweep;
    int depth_after;
  };
  std::map<BufferId, Source> produced;
  for (const Member& member : group) {
    const Axes axes = member.all_axes();
    int depth = 0;
    for (const Access& read : member.reads) {
      if (produced.contains(read.buffer))
        depth = std::max(depth, produced[read.buffer].depth_after);
    }
    size_t place = 0;
    while (place < depths.size() &&
           (depths[place] != depth || !same_axes(layout.sweeps[place].axes, axes))) {
      ++place;
    }
    if (place == depths.size()) {
      depths.push_back(depth);
      layout.sweeps.push_back({.axes = axes, .reduced = {}, .accesses = {}});
    }
    Sweep& sweep = layout.sweeps[place];
    sweep.reduced = joined(sweep.reduced, member.reduced);
    sweep.instructions += member.instructions;
    layout.points += estimate_points(axes);
    Axes inner = axes;
    std::erase_if(inner, [&](const Index& axis) { return contains(outer, axis); });
    if (!member.reduced.empty() && member.axes.size() > outer.size() && !is_small_window(inner))
      layout.serial_row_points += estimate_points(axes);

    for (const Access& read : member.reads) {
      const double bytes = estimate_bytes(read, axes);
      if (produced.contains(read.buffer)) {
        if (produced[read.buffer].sweep != place) layout.repeated_bytes += bytes;
      } else if (add_once(sweep.accesses, read)) {
        (add_once(touched, read) ? layout.first_bytes : layout.repeated_bytes) += bytes;
      }
    }
    if (is_stored(member)) {
      layout.first_bytes += estimate_bytes(member.store, axes);
      if (member.reduced.empty()) sweep.accesses.push_back(member.store);
    }
    produced[member.store.buffer] = {place, depth + (member.reduced.empty() ? 0 : 1)};
  }
  return layout;
}

/// People bring larger problems to a GPU, where one that runs in a few blocks loses far more than
/// a small one does by another launch.
double growth_on_a_gpu(const Group& group) {
  constexpr int64_t kLargeSize = 8192;
  double usual = 1;
  double large = 1;
  for (const Member& member : group) {
    const Index points = product(extents_of(member.all_axes()));
    usual = std::max(usual, estimate(points));
    large = std::max(large, estimate(points, kLargeSize));
  }
  return large / usual;
}

}  // namespace

double estimate_cycles(const Group& group, const std::function<bool(const Member&)>& is_stored,
                       const Target& target) {
  const Machine& machine = target.is_gpu() ? kGpu : kCpu;
  const Axes outer = common_axes(group);
  Layout layout = lay_out(group, outer, is_stored);
  // A product's own time is the same in any group.
  if (std::ranges::any_of(group, &Member::is_contraction)) {
    std::erase_if(layout.sweeps, [](const Sweep& sweep) { return !sweep.reduced.empty(); });
  }
  const VectorPlan plan = plan_vectors(outer, layout.sweeps, target.vector_bytes / 4);
  const double working_set = layout.repeated_bytes / estimate_points(outer);
  const bool stays_cached = working_set <= static_cast<double>(target.l2_bytes);
  const double bytes = layout.first_bytes + (stays_cached ? 0 : layout.repeated_bytes);
  const double serial_share = layout.serial_row_points / layout.points;
  double work = (plan.cycles + bytes / machine.bytes_per_cycle) *
                std::lerp(1.0, kSerialRowsPenalty, serial_share);
  if (target.is_gpu()) work *= growth_on_a_gpu(group);
  const auto cycles_in = [&](double pieces) {
    const double threads = std::min(
        {pieces, work / machine.cycles_per_core, machine.cores / (1 + kUnevenPieces / pieces)});
    return machine.launch_cycles + work / std::max(threads, 1.0);
  };
  const double whole = cycles_in(estimate_parallelism(outer, plan, machine.batch));
  // One pass of reductions can be cut into pieces, for a second launch to finish.
  const auto passes = std::ranges::count_if(
      layout.sweeps, [&](const Sweep& sweep) { return sweep.axes.size() > outer.size(); });
  const bool can_be_cut = target.is_gpu() && passes == 1 && !layout.sweeps[0].reduced.empty();
  return can_be_cut ? std::min(whole, machine.launch_cycles + cycles_in(machine.cores)) : whole;
}

}  // namespace braze
