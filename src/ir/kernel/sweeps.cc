#include "ir/kernel/sweeps.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

namespace braze {
namespace {

std::vector<size_t> given_order(std::span<const StageSummary> stages) {
  std::vector<size_t> order(stages.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

SweepPlaces cut_in_order(std::span<const StageSummary> stages, const std::vector<size_t>& order) {
  SweepPlaces sweeps;
  std::set<BufferId> unfinished;
  for (const size_t place : order) {
    const StageSummary& stage = stages[place];
    const bool waits =
        std::ranges::any_of(stage.reads, [&](BufferId read) { return unfinished.contains(read); });
    if (sweeps.empty() || waits || stage.is_product || stages[sweeps.back()[0]].is_product ||
        !same_axes(stages[sweeps.back()[0]].axes, stage.axes)) {
      sweeps.emplace_back();
      unfinished.clear();
    }
    sweeps.back().push_back(place);
    if (stage.is_reduction) unfinished.insert(stage.result);
  }
  return sweeps;
}

}  // namespace

StageSummary summary_of(const Stage& stage) {
  StageSummary summary{
      stage.buffer, {}, stage.all_axes(), stage.combiner.has_value(), stage.is_contraction()};
  for (const Expr& read : loads_of(stage.value))
    summary.reads.push_back(static_cast<BufferId>(read->number));
  return summary;
}

std::vector<int> reduction_depths(std::span<const StageSummary> stages) {
  std::vector<int> depths;
  std::map<BufferId, int> ready_at;
  for (const StageSummary& stage : stages) {
    int depth = 0;
    for (const BufferId read : stage.reads) depth = std::max(depth, ready_at[read]);
    ready_at[stage.result] = depth + (stage.is_reduction ? 1 : 0);
    depths.push_back(depth);
  }
  return depths;
}

SweepPlaces cut_into_sweeps(std::span<const StageSummary> stages) {
  return cut_in_order(stages, given_order(stages));
}

SweepPlaces sort_into_sweeps(std::span<const StageSummary> stages) {
  const std::vector<int> depths = reduction_depths(stages);
  std::vector<std::tuple<int, size_t, ptrdiff_t>> ranks;
  for (size_t i = 0; i < stages.size(); ++i) {
    const Axes& axes = stages[i].axes;
    const auto first_alike = std::ranges::find_if(
        stages, [&](const StageSummary& other) { return same_axes(other.axes, axes); });
    // At one depth, a producer has no more axes than its reader, so it stays ahead.
    ranks.emplace_back(depths[i], axes.size(), first_alike - stages.begin());
  }
  std::vector<size_t> order = given_order(stages);
  std::ranges::sort(order, {}, [&](size_t place) { return std::pair(ranks[place], place); });
  return cut_in_order(stages, order);
}

}  // namespace braze
