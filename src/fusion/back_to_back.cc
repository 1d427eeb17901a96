#include "fusion/back_to_back.h"

#include <algorithm>

#include "fusion/tile_form.h"
#include "ir/kernel/back_to_back.h"
#include "target/dot_products.h"

namespace braze {
namespace {

/// On a GPU, the most bytes in one query and its result. A block holds many of each on chip.
constexpr int64_t kMostHeadBytes = 1024;
/// On a CPU, the longest rows of the operands and results that stay near the first cache.
constexpr int64_t kMostFeatures = 256;
/// With fewer rows, products that run apart fill their vectors better.
constexpr double kFewestRows = 16;
constexpr size_t kMostClosers = 3;

/// The axes of a product beside the rows and the middle: an opener's depth, or a closer's width.
Axes features_of(const Stage& stage, const Axes& outer, const BackToBack& form) {
  Axes axes = stage.all_axes();
  std::erase_if(axes, [&](auto& axis) { return axis == form.middle || contains(outer, axis); });
  return axes;
}

bool suits_a_gpu(const Draft& draft, const BackToBack& form) {
  if (!form.online || form.openers.size() != 1 || form.closers.size() != 1) return false;
  const Axes outer = common_axes(draft);
  const Stage& opener = draft[form.openers[0]];
  const Stage& closer = draft[form.closers[0]];
  const Axes depth = features_of(opener, outer, form);
  const Axes width = features_of(closer, outer, form);
  const auto query = find_row_axis(draft, outer);
  if (!query || depth.size() != 1 || width.size() != 1) return false;
  const auto reads = [](const Expr& operand, const Index& across, const Index& along) {
    return mentions(operand, across) && mentions(operand, along);
  };
  const Index bytes = (extent_of(depth[0]) + extent_of(width[0])) *
                      std::max(size_of(opener.value->dtype), size_of(closer.value->dtype));
  return bytes.constant() && prove_at_most(bytes, kMostHeadBytes) &&
         reads(opener.value[0], *query, depth[0]) &&
         reads(opener.value[1], form.middle, depth[0]) &&
         reads(closer.value[1], form.middle, width[0]);
}

/// The bytes that the kernel loads and stores anyway, for each element of its tiles.
int traffic_of_tiles(const Draft& draft, const BackToBack& form) {
  const Axes tile = draft[form.openers[0]].axes;
  ExprSet counted;
  int bytes = 0;
  for (const Stage& stage : std::span(draft).first(form.tile_stages())) {
    if (!is_local(stage.buffer)) bytes += size_of(stage.value->dtype);
    for (const Expr& read : loads_of(stage.value)) {
      if (std::ranges::all_of(tile, [&](auto& axis) { return mentions(read, axis); }) &&
          counted.insert(read).second)
        bytes += size_of(read->dtype);
    }
  }
  return bytes;
}

/// Why products with no online fold between them had better run apart on a CPU, if they had.
std::optional<Refusal> check_gain(const Draft& draft, const BackToBack& form,
                                  const Target& target) {
  const Axes outer = common_axes(draft);
  const auto row = find_row_axis(draft, outer);
  double features = 0;
  for (const Stage& stage : draft) {
    if (!stage.is_contraction()) continue;
    const Axes own = features_of(stage, outer, form);
    if (!is_float(stage.value->dtype) || find_dot_instruction(stage.value, target) != nullptr)
      return Refusal{"apart, the products use dot instructions"};
    if (own.size() != 1 || !prove_at_most(extent_of(own[0]), kMostFeatures))
      return Refusal{"the operands' rows may be too long for the cache"};
    features = std::max(features, estimate_points(own));
  }
  if (!row || estimate_points({*row}) < kFewestRows) return Refusal{"the rows are few"};

  // In a batch of products, such as an attention's heads, each packs its operands at run time.
  const bool is_batch =
      std::ranges::any_of(outer, [&](const Index& axis) { return !is_row_axis(draft, axis); });
  const bool has_folds = !form.takes_one_pass();
  if (is_batch && has_folds) return std::nullopt;
  const bool may_be_long = !extent_of(form.middle).constant();
  if (!may_be_long && estimate_points({form.middle}) < (is_batch ? 1 : 2) * features)
    return Refusal{"what lies between the products is no larger than their operands"};
  if (!has_folds && traffic_of_tiles(draft, form) >= size_of(DType::F32))
    return Refusal{"tensors as large as what lies between the products are in memory anyway"};
  if (is_batch || may_be_long) return std::nullopt;
  const double bytes = estimate_points(joined(outer, {form.middle})) * size_of(DType::F32);
  if (!extent_of(*row).constant() || bytes <= static_cast<double>(target.l2_bytes))
    return Refusal{"what lies between the products may stay in the cache"};
  return std::nullopt;
}

/// `stages` in an order in which each reads, or is read by, one before it.
std::vector<int> in_connected_order(const Dataflow& flow, Stages stages) {
  std::vector<int> order;
  std::set<TensorId> results;
  std::set<TensorId> operands;
  while (!stages.empty()) {
    const auto linked = std::ranges::find_if(stages, [&](int stage) {
      return operands.contains(flow.stages[stage].buffer) ||
             std::ranges::any_of(operands_of(flow, stage),
                                 [&](TensorId tensor) { return results.contains(tensor); });
    });
    order.push_back(stages.extract(linked == stages.end() ? stages.begin() : linked).value());
    results.insert(flow.stages[order.back()].buffer);
    for (const TensorId tensor : operands_of(flow, order.back())) operands.insert(tensor);
  }
  return order;
}

/// The stages of one kernel that could be made, and which of them are its closers.
struct Candidate {
  Stages stages;
  Stages closers;
};

/// The ways to take `middle`, from the most stages to the fewest: with the other products that read
/// it, with the folds that read it, with all of its openers, and with each opener alone.
std::vector<Candidate> candidates_for(const MiddleFinder& finder, const Middle& middle,
                                      int closer) {
  std::vector<Candidate> found;
  const Readers readers = finder.readers_of(middle);
  if (const Stages& all = readers.closers;
      all.size() > 1 && all.size() <= kMostClosers && *all.begin() == closer) {
    Middle shared = middle;
    for (const int other : all) finder.extend(shared, other);
    found.push_back({finder.between(shared.openers, all), all});
  }
  const Stages least = finder.between(middle.openers, {closer});
  Stages ends = {closer};
  std::ranges::set_difference(readers.others, least, std::inserter(ends, ends.end()));
  if (ends.size() > 1) found.push_back({finder.between(middle.openers, ends), {closer}});
  found.push_back({least, {closer}});
  for (auto one = middle.openers.rbegin();
       middle.openers.size() > 1 && one != middle.openers.rend(); ++one)
    found.push_back({finder.between({*one}, {closer}), {closer}});
  return found;
}

}  // namespace

std::variant<Group, Refusal> group_back_to_back(const Dataflow& flow, const Stages& stages,
                                                const Stages& closers,
                                                const std::function<bool(TensorId)>& is_stored,
                                                const Target& target) {
  auto group = group_together(flow, in_connected_order(flow, stages), false);
  if (!group) return Refusal{"a result is read at other points than its own"};
  for (GroupedStage& member : *group) {
    member.is_closer = closers.contains(member.stage);
    member.is_nested = !member.is_closer;
    member.matmul_dtype.reset();
  }
  const auto draft = in_tile_form(draft_of(flow, *group, is_stored), target);
  if (!draft) return Refusal{"what lies between the products does not treat each row by itself"};
  const BackToBack form = find_back_to_back(*draft).value();
  if (target.is_gpu() && !suits_a_gpu(*draft, form)) {
    return Refusal{
        "a block needs a softmax, several queries, and a head of a fixed size that fits on chip"};
  }
  if (auto refusal = form.online ? std::nullopt : check_gain(*draft, form, target)) return *refusal;
  return *std::move(group);
}

std::variant<Group, Refusal> gather_back_to_back(const Dataflow& flow, const Uses& uses, int closer,
                                                 const Target& target) {
  const MiddleFinder finder(flow, uses);
  Refusal refusal;
  for (const int side : {0, 1}) {
    const auto middle = finder.middle_of(closer, side);
    if (!middle) continue;
    for (auto& [stages, closers] : candidates_for(finder, *middle, closer)) {
      if (stages.empty()) continue;
      stages.merge(finder.generators_for(stages, middle->elements, stages));
      const auto is_stored = [&](TensorId tensor) {
        return flow.tensors[tensor].kind == Slot::Kind::Output ||
               !std::ranges::includes(stages, uses.readers[tensor]);
      };
      auto found = group_back_to_back(flow, stages, closers, is_stored, target);
      if (std::holds_alternative<Group>(found)) return found;
      if (side == 0 || refusal.reason.empty()) refusal = std::get<Refusal>(std::move(found));
    }
  }
  return refusal;
}

}  // namespace braze
