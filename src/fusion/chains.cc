// Stages that read each other through windows cannot share a kernel, but they can share a cache. A
// chain runs a padding, a convolution and its neighbours on a few rows at a time, so that only the
// first reads memory and only the last writes it. The price is the halos, which neighbouring bands
// both compute, and the weights, which each band reads again.

#include "fusion/chains.h"

#include <algorithm>
#include <cmath>

#include "fusion/bands.h"
#include "fusion/chain_writer.h"
#include "fusion/group_cost.h"
#include "fusion/layouts.h"
#include "ir/interruption.h"

namespace braze {
namespace {

/// Chains are priced for this many cores. A run with too many threads for its bands makes only one
/// band, and so loses nothing by the chain.
constexpr int kFewestCores = 2;
/// Bounds the search. Halos add up along a chain, so longer ones seldom pay.
constexpr int64_t kMostLinks = 10;
/// The percentage of the second cache that a task's bands and weights fill.
constexpr int64_t kBandPercent = 60;
/// A band is thick enough that its halos add at most this share to its work.
constexpr double kMostWaste = 0.15;
/// The least elements in a band of an axis that vectors run along.
constexpr int64_t kShortestRun = 256;
/// The same, for an axis that register tiles run down; and if each band has to copy the product's
/// right operand.
constexpr int64_t kFewestRows = 48;
constexpr int64_t kFewestRowsForACopy = 384;
/// A band of more than this many times the cache gains nothing.
constexpr double kMostOverflow = 4;
/// The share of a tensor's trip through memory that arithmetic does not hide.
constexpr double kExposedTraffic = 0.5;
/// The cycles to start one link in one task.
constexpr double kLinkCycles = 150;
/// The size to presume for a symbolic side of an image. The run sizes the bands, so only the halos
/// depend on this.
constexpr int64_t kUsualSide = 96;

class ChainSearch {
 public:
  ChainSearch(const Dataflow& flow, const std::vector<Group>& groups, const Target& target)
      : flow_(flow),
        groups_(groups),
        target_(target),
        last_reader_(flow.tensors.size()),
        cycles_(groups.size()) {
    for (size_t i = 0; i < groups.size(); ++i) {
      for (const GroupedStage& member : groups[i]) {
        for (const Access& read : member.reads) last_reader_[read.buffer] = i;
      }
    }
  }

  /// The chains that save the most cycles in all, first to last.
  std::vector<ChainPlan> run() {
    // For each count of groups, the most that they can save, and the chain that ends them if any.
    std::vector<double> savings(groups_.size() + 1);
    std::vector<std::optional<ChainPlan>> last(groups_.size() + 1);
    for (size_t end = 1; end <= groups_.size(); ++end) {
      poll_interruption();
      savings[end] = savings[end - 1];
      for (ChainPlan& plan : plans_ending_at(end)) {
        if (savings[plan.first] + plan.saving <= savings[end]) continue;
        savings[end] = savings[plan.first] + plan.saving;
        last[end] = std::move(plan);
      }
    }
    std::vector<ChainPlan> chosen;
    for (size_t end = groups_.size(); end > 0;) {
      if (const auto& plan = last[end--]) end = chosen.emplace(chosen.begin(), *plan)->first;
    }
    return chosen;
  }

 private:
  [[nodiscard]] bool can_link(size_t group) const {
    return !groups_[group][0].stands_alone && !has_nested_stages(groups_[group]);
  }

  std::vector<ChainPlan> plans_ending_at(size_t end) {
    std::vector<ChainPlan> plans;
    if (end < 2 || !can_link(end - 1) || !can_link(end - 2)) return plans;
    const TensorId result = groups_[end - 1].back().store.buffer;
    const Shape& shape = flow_.tensors[result].shape;
    // The first axis of the result is taken for a batch, which is cut as well if it can be. In a
    // convolution's product, the batch comes after the axis of its one group.
    const bool is_product = flow_.formulas[groups_[end - 1].back().stage].is_contraction();
    const int batch_axis = is_product && shape.size() > 3 && shape[0] == 1 ? 1 : 0;
    std::vector<std::vector<GroupCut>> batches;
    const size_t most_links =
        target_.choose({knob_name("links", shape), kMostLinks, {1, 3, kMostLinks}});
    for (int axis = batch_axis; axis < std::ssize(shape); ++axis) {
      Cut cut(flow_, result, axis);
      for (size_t links = 1; links <= std::min(end, most_links); ++links) {
        if (!can_link(end - links) || !cut.prepend(groups_[end - links])) break;
        ChainPlan plan{.first = end - links, .end = end, .rows = cut.groups()};
        if (!find_bands(plan)) break;
        if (axis == batch_axis &&
            std::ranges::none_of(plan.rows, [](auto& g) { return g.reach.halo() > 0; }) &&
            batches.size() + 1 == links)
          batches.push_back(plan.rows);
        if (axis > batch_axis && links <= batches.size() &&
            cut_other_axes(batches[links - 1], plan.rows))
          plan.batch = batches[links - 1];
        // A batch is often 1, and would then be one band.
        const bool is_only_batch =
            axis == batch_axis && shape.size() > 2 && !shape[axis].constant();
        if (!plan.bands.empty() && !is_only_batch && price(plan)) plans.push_back(std::move(plan));
      }
    }
    return plans;
  }

  static bool cut_other_axes(const std::vector<GroupCut>& a, const std::vector<GroupCut>& b) {
    return std::ranges::equal(a, b, [](const GroupCut& x, const GroupCut& y) {
      return std::ranges::equal(x.stages, y.stages,
                                [](auto& s, auto& t) { return s.second.axis != t.second.axis; });
    });
  }

  /// Lists the tensors that only the chain needs. Any other result is stored whole, so the tasks
  /// have to write each of its rows exactly once. Returns whether they do.
  bool find_bands(ChainPlan& plan) const {
    for (size_t i = plan.first; i < plan.end; ++i) {
      const GroupCut& cut = plan.rows[i - plan.first];
      for (const GroupedStage& member : groups_[i]) {
        const TensorId id = member.store.buffer;
        const bool escapes =
            flow_.tensors[id].kind == Slot::Kind::Output || last_reader_[id] >= plan.end;
        if (!escapes && last_reader_[id] > i)
          plan.bands.push_back({member.stage, i, last_reader_[id]});
        if (escapes && (cut.reach.halo() > 0 ||
                        !prove_at_most(cut.extent, cut.reach.scale * step_count(plan.rows))))
          return false;
      }
    }
    return true;
  }

  double cycles_of(size_t group) {
    if (cycles_[group] == 0) cycles_[group] = estimate_compute(groups_[group], target_);
    return cycles_[group];
  }

  /// The bytes that one step of `plan`, in one step of its batch, adds to the result of `stage`.
  [[nodiscard]] Index step_bytes(const ChainPlan& plan, const ChainPlan::Band& band) const {
    const Slot& slot = flow_.tensors[flow_.formulas[band.stage].buffer];
    Shape shape = slot.shape;
    for (const auto* cuts : {&plan.batch, &plan.rows}) {
      if (cuts->empty()) continue;
      const GroupCut& cut = (*cuts)[band.writer - plan.first];
      const auto [axis, unit] = cut.stages.at(band.stage);
      shape[axis] = cut.reach.scale * unit;
    }
    return product(shape) * size_of(slot.dtype);
  }

  /// The `step_bytes` of the tensors that are live together, where those are the most.
  [[nodiscard]] Index peak_step_bytes(const ChainPlan& plan) const {
    std::vector<Index> live(plan.end - plan.first);
    for (const ChainPlan::Band& band : plan.bands) {
      const Index bytes = step_bytes(plan, band);
      for (size_t i = band.writer; i <= band.last_reader; ++i)
        live[i - plan.first] = live[i - plan.first] + bytes;
    }
    return std::ranges::max(live, {}, [](const Index& bytes) { return estimate(bytes); });
  }

  /// What cutting the stages along `cuts` does to their accesses.
  struct Effects {
    /// The bytes that every band reads in full.
    double repeated_bytes = 0;
    /// The fewest steps that keep vectors and register tiles full.
    int64_t fewest_steps = 1;
    bool cuts_lanes = false;
    /// Whether a constant that has to be packed would be read from a different place in each band.
    bool cuts_weights = false;
  };

  [[nodiscard]] Effects effects_of(const std::vector<GroupCut>& cuts, const ChainPlan& plan) const {
    Effects effects;
    for (const GroupCut& cut : cuts) {
      for (const auto& [stage, along] : cut.stages) {
        const Stage& formula = flow_.formulas[stage];
        const Index& row = formula.subscripts[along.axis];
        const auto is_contiguous = [&](int64_t id, const Position& at) {
          const Slot& slot = flow_.tensors[id];
          const int axis = contiguous_axis(slot, slot.order);
          if (axis >= 0 && mentions(at[axis], row)) return true;
          // Axes as short as a filter's taps fill a vector only together.
          const auto stride = coefficient_of(offset_in(slot, at), row).value_or(0).constant();
          return stride > 0 && stride <= kLongestShuffledStride;
        };
        bool has_lanes = is_contiguous(formula.buffer, formula.subscripts);
        bool copies_panels = false;
        for (const Expr& read : loads_of(formula.value)) {
          const Slot& slot = flow_.tensors[read->number];
          if (!mentions(read, row)) {
            copies_panels = copies_panels || slot.kind != Slot::Kind::Constant;
            const bool is_weight = formula.is_contraction() &&
                                   (plan.batch.empty() || slot.kind == Slot::Kind::Constant ||
                                    formula.reduced.size() > 1);
            if (is_weight)
              effects.repeated_bytes += estimate(product(slot.shape)) * size_of(slot.dtype);
          } else if (slot.kind != Slot::Kind::Constant) {
            has_lanes = has_lanes || is_contiguous(read->number, read->indices);
          } else if (formula.combiner && (formula.is_contraction() ||
                                          is_contiguous(formula.buffer, formula.subscripts))) {
            effects.cuts_weights = true;
          }
        }
        const int64_t step = cut.reach.scale * along.unit;
        if (has_lanes) effects.fewest_steps = std::max(effects.fewest_steps, kShortestRun / step);
        effects.cuts_lanes = effects.cuts_lanes || has_lanes;
        // A product's tiles run down its last axis of rows.
        if (formula.is_contraction() && along.axis == std::ssize(formula.subscripts) - 2) {
          const int64_t rows = copies_panels ? kFewestRowsForACopy : kFewestRows;
          effects.fewest_steps = std::max(effects.fewest_steps, rows / step);
        }
      }
    }
    return effects;
  }

  /// Sizes the bands of `plan`, and estimates its saving. Returns false if it cannot gain.
  bool price(ChainPlan& plan) {
    const MachineModel& machine = target_.machine;
    const Effects effects = effects_of(plan.rows, plan);
    if (effects.cuts_weights) return false;
    if (const Effects batch = effects_of(plan.batch, plan);
        batch.cuts_weights || batch.fewest_steps > 1)
      plan.batch.clear();
    const auto cache = static_cast<double>(target_.l2_bytes);
    const double room =
        cache *
        static_cast<double>(target_.choose({"band", kBandPercent, {15, 30, kBandPercent, 120}})) /
        100;
    const double budget = room - std::min(effects.repeated_bytes, room / 2);
    plan.step_bytes = max(peak_step_bytes(plan), 1);
    plan.budget = std::llround(budget);
    plan.least_bytes = std::llround(effects.repeated_bytes / 4);

    double compute = 0;
    double halo_cycles = 0;
    for (size_t i = plan.first; i < plan.end; ++i) {
      const Reach& reach = plan.rows[i - plan.first].reach;
      compute += cycles_of(i);
      halo_cycles +=
          cycles_of(i) * static_cast<double>(reach.halo()) / static_cast<double>(reach.scale);
    }
    plan.least_steps = std::max(
        effects.fewest_steps, static_cast<int64_t>(std::ceil(halo_cycles / compute / kMostWaste)));

    const Index count = step_count(plan.rows);
    const Index batches = plan.batch.empty() ? 1 : step_count(plan.batch);
    const double all_steps = std::max(estimate(count * batches), 1.0);
    const double usual_bytes = estimate(plan.step_bytes, kUsualSide);
    const auto least = static_cast<double>(plan.least_steps);
    const double share = estimate(count) * estimate(batches, machine.batch) / kFewestCores;
    const double steps = std::min(std::max(budget / usual_bytes, least), share);
    if (steps < std::max(least, static_cast<double>(plan.least_bytes) / usual_bytes)) return false;
    const double band_bytes = steps * usual_bytes;
    if (band_bytes > kMostOverflow * cache) return false;
    const double tasks = all_steps * estimate(plan.step_bytes) / band_bytes;

    double traffic = 0;
    for (const ChainPlan::Band& band : plan.bands)
      traffic += 2 * all_steps * estimate(step_bytes(plan, band));
    const double cached = std::min(cache / band_bytes, 1.0);
    // Weights that stay in the second cache are read four times as fast as memory.
    const double reloads = effects.repeated_bytes * std::max(tasks - kFewestCores, 0.0) /
                           (effects.repeated_bytes < cache / 2 ? 4 : 1);
    const auto links = static_cast<double>(plan.end - plan.first);
    // A band that holds a whole image has no halo.
    const bool is_whole = count.constant() && steps >= estimate(count);
    plan.saving = machine.cycles({.bytes = kExposedTraffic * (cached * traffic - reloads)}) +
                  (links - 1) * machine.launch * kFewestCores - links * tasks * kLinkCycles -
                  (is_whole ? 0 : halo_cycles / steps);
    // A band of an axis that vectors run along is so long that a small image is only one.
    if (effects.cuts_lanes) plan.saving /= 2;
    return plan.saving > 0 && compute >= machine.cycles_per_core;
  }

  const Dataflow& flow_;
  const std::vector<Group>& groups_;
  const Target& target_;
  /// For each tensor, the last group that reads it.
  std::vector<size_t> last_reader_;
  /// For each group, its `estimate_compute` once that is known.
  std::vector<double> cycles_;
};

}  // namespace

void form_chains(Dataflow& flow, Grouping& grouping, const Target& target, std::string* decisions) {
  for (const ChainPlan& plan : ChainSearch(flow, grouping.groups, target).run()) {
    if (!write_chain(plan, flow, grouping) || decisions == nullptr) continue;
    *decisions += fmt::format("groups {} to {} run as a chain, which saves {:.3g} cycles\n",
                              plan.first, plan.end - 1, plan.saving);
  }
}

}  // namespace braze
