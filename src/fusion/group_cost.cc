#include "fusion/group_cost.h"

#include <algorithm>
#include <map>

#include "ir/kernel/estimate.h"
#include "target/kernel_cost.h"
#include "target/vector_plan.h"

namespace braze {
namespace {

/// The number of each stage's sweep. Sweeps are numbered in the order of their first stages.
std::vector<size_t> sweep_numbers(const Group& group) {
  std::vector<StageSummary> stages;
  for (const GroupedStage& member : group) {
    stages.push_back({member.store.buffer, {}, member.all_axes(), !member.reduced.empty()});
    stages.back().is_product = member.is_contraction;
    for (const Access& read : member.reads) stages.back().reads.push_back(read.buffer);
  }
  SweepPlaces sweeps = sort_into_sweeps(stages);
  std::ranges::sort(sweeps, {}, [](const auto& places) { return std::ranges::min(places); });
  std::vector<size_t> numbers(group.size());
  for (size_t number = 0; number < sweeps.size(); ++number) {
    for (const size_t place : sweeps[number]) numbers[place] = number;
  }
  return numbers;
}

double serial_row_share(const Group& group, const Axes& outer) {
  double all = 0;
  double serial = 0;
  for (const GroupedStage& member : group) {
    Axes inner = member.all_axes();
    const double points = estimate_points(inner);
    std::erase_if(inner, [&](const Index& axis) { return contains(outer, axis); });
    all += points;
    if (!member.reduced.empty() && member.axes.size() > outer.size() && !is_small_window(inner))
      serial += points;
  }
  return serial / all;
}

KernelWork work_of(const Group& group, const std::function<bool(const GroupedStage&)>& is_stored) {
  KernelWork work{.outer = common_axes(group), .sweeps = {}};
  work.serial_row_share = serial_row_share(group, work.outer);
  const std::vector<size_t> numbers = sweep_numbers(group);
  std::vector<Sweep> stores;
  std::vector<Access> touched;
  std::vector<Access> repeated;
  std::map<BufferId, size_t> made_in_sweep;
  for (size_t place = 0; place < group.size(); ++place) {
    const GroupedStage& member = group[place];
    const Axes axes = member.all_axes();
    const size_t number = numbers[place];
    if (number == work.sweeps.size()) work.sweeps.push_back({axes, {}, {}});
    Sweep& sweep = work.sweeps[number];
    sweep.reduced = joined(sweep.reduced, member.reduced);
    sweep.is_product = member.is_contraction;
    sweep.instructions += member.instructions;

    for (const Access& read : member.reads) {
      const double bytes = estimate_bytes(read, axes);
      if (const auto maker = made_in_sweep.find(read.buffer); maker != made_in_sweep.end()) {
        if (maker->second == number) continue;
      } else if (!add_once(sweep.accesses, read)) {
        continue;
      } else if (add_once(touched, read)) {
        work.first_bytes += bytes;
        continue;
      }
      work.repeated_bytes += bytes;
      if (add_once(repeated, read)) work.reused_bytes += bytes;
    }
    if (is_stored(member)) {
      work.first_bytes += estimate_bytes(member.store, axes);
      if (member.reduced.empty()) {
        sweep.accesses.push_back(member.store);
      } else {
        stores.push_back({member.axes, {}, {member.store}});
      }
    }
    made_in_sweep[member.store.buffer] = number;
  }
  work.sweeps.insert(work.sweeps.end(), stores.begin(), stores.end());
  return work;
}

/// How much more work `group` has if its symbolic sizes are large. A GPU's costs assume that they
/// are: a large problem confined to a few blocks loses far more than a small one loses to an extra
/// launch.
double growth_on_a_gpu(const Group& group) {
  constexpr int64_t kLargeSize = 8192;
  double usual = 1;
  double large = 1;
  for (const GroupedStage& member : group) {
    const Index points = product(extents_of(member.all_axes()));
    usual = std::max(usual, estimate(points));
    large = std::max(large, estimate(points, kLargeSize));
  }
  return large / usual;
}

}  // namespace

double estimate_cycles(const Group& group,
                       const std::function<bool(const GroupedStage&)>& is_stored,
                       const Target& target) {
  KernelWork work = work_of(group, is_stored);
  if (target.is_gpu()) {
    // There a product takes the same time in any group, so it is left out of the comparison.
    std::erase_if(work.sweeps, [](const Sweep& sweep) { return sweep.is_product; });
    work.growth = growth_on_a_gpu(group);
  }
  return launch_cycles(work, target);
}

double estimate_compute(const Group& group, const Target& target) {
  const auto is_last = [&](const GroupedStage& member) { return &member == &group.back(); };
  return best_plan(work_of(group, is_last), target).cycles;
}

}  // namespace braze
