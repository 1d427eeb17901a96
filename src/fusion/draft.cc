#include "fusion/draft.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "fusion/axes.h"
#include "ir/graph/access.h"
#include "target/vector_plan.h"

namespace braze {
namespace {

/// On a CPU, a long reduction is split if its kernel has fewer independent pieces than this.
constexpr double kEnoughPieces = 8;
/// The size of a piece. It is fixed, so that the order of additions does not depend on the number
/// of threads.
constexpr int64_t kPieceElements = 16384;
/// On a GPU, a block takes this many columns.
constexpr int kBlockColumns = 32;

BufferId local_for(TensorId tensor) { return -1 - tensor; }

Expr read_local(const Stage& producer) { return load(producer.buffer, producer.value->dtype, {}); }

/// The float32 that an op's half result was computed as.
Expr before_rounding(const Expr& e) {
  return e.is(Op::Cast) && e->form == Form::Unrounded && is_half(e->dtype) ? e[0] : e;
}

Stage elementwise(BufferId buffer, std::vector<Index> subscripts, Axes axes, Expr value) {
  return {buffer, std::move(subscripts), std::move(axes), {}, std::nullopt, std::move(value)};
}

std::vector<StageSummary> summaries_of(const Draft& draft) {
  std::vector<StageSummary> summaries;
  std::ranges::transform(draft, std::back_inserter(summaries), summary_of);
  return summaries;
}

Draft sorted_into_sweeps(const Draft& draft) {
  Draft sorted;
  for (const std::vector<size_t>& sweep : sort_into_sweeps(summaries_of(draft))) {
    for (const size_t place : sweep) sorted.push_back(draft[place]);
  }
  return sorted;
}

Draft without_unread_locals(const Draft& draft) {
  std::unordered_set<int64_t> read;
  Draft result;
  for (auto stage = draft.rbegin(); stage != draft.rend(); ++stage) {
    if (is_local(stage->buffer) && !read.contains(stage->buffer)) continue;
    for (const Expr& e : loads_of(stage->value)) read.insert(e->number);
    result.insert(result.begin(), *stage);
  }
  return result;
}

struct Cut {
  Index axis;
  int64_t step;
};

/// How to cut a reduced axis, if only the first sweep of `draft` has inner axes, and it is long.
std::optional<Cut> find_cut(const Draft& draft, const Target& target) {
  const Axes outer = common_axes(draft);
  const auto reduction =
      std::ranges::find_if(draft, [](auto& s) { return s.combiner.has_value(); });
  if (reduction == draft.end() || !same_axes(reduction->axes, outer)) return std::nullopt;

  Sweep sweep{reduction->all_axes(), reduction->reduced, {}};
  const std::vector<int> depths = reduction_depths(summaries_of(draft));
  for (size_t i = 0; i < draft.size(); ++i) {
    const Stage& stage = draft[i];
    if (depths[i] > 0 && stage.all_axes().size() == outer.size()) continue;
    if (depths[i] > 0 || stage.is_contraction() || !same_axes(stage.all_axes(), sweep.axes) ||
        (stage.combiner && stage.axes.size() > outer.size())) {
      return std::nullopt;
    }
    for (const Access& access : accesses_of(stage, std::not_fn(is_local)))
      sweep.accesses.push_back(access);
  }
  const VectorPlan plan =
      plan_vectors(outer, {sweep}, target.is_gpu() ? kBlockColumns : 8, target.machine);
  // A symbolic number of rows is presumed to be large. On a GPU a symbolic number of columns is
  // not, since columns seldom fill the device.
  const bool gpu_columns = target.is_gpu() && plan.outer_axis;
  const bool is_open = !product(extents_of(outer)).constant() && !gpu_columns;
  const double enough = target.is_gpu() ? 2 * target.cores : kEnoughPieces;
  // A CPU's piece takes every outer point, and a GPU's those of one block.
  const Index points =
      target.is_gpu() ? product(extents_of(reduction->reduced)) * (gpu_columns ? kBlockColumns : 1)
                      : product(extents_of(sweep.axes));
  if (is_open || estimate_parallelism(outer, plan) >= enough ||
      prove_at_most(points, 4 * kPieceElements)) {
    return std::nullopt;
  }
  const auto stride = [&](const Index& axis) {
    double longest = 0;
    for (const Access& access : sweep.accesses) {
      longest = std::max(longest, estimate(coefficient_of(access.offset, axis).value_or(0)));
    }
    return longest;
  };
  const Index axis = *std::ranges::max_element(sweep.reduced, {}, stride);
  const int64_t others = std::llround(estimate(points) / std::max(estimate(extent_of(axis)), 1.0));
  return Cut{axis, std::max<int64_t>(kPieceElements / std::max<int64_t>(others, 1), 1)};
}

}  // namespace

Draft draft_of(const Dataflow& flow, const Group& group,
               const std::function<bool(TensorId)>& is_stored) {
  if (const Stage& stage = flow.stages[group[0].stage]; stage.is_scatter() || stage.is_sort())
    return {stage};
  Draft locals;
  Draft stores;
  for (const GroupedStage& member : group) {
    Stage stage = substitute(flow.stages[member.stage], member.renaming);
    const auto value_of = [&](const Stage& producer, const Axes& reader_axes) {
      const bool inlines = !producer.combiner && same_axes(producer.axes, reader_axes);
      return inlines ? producer.value : read_local(producer);
    };
    stage.value = Rewriter([&](const Expr& e) {
      if (e->kind != ExprKind::Load) return e;
      const auto producer =
          std::ranges::find(locals, local_for(static_cast<TensorId>(e->number)), &Stage::buffer);
      if (producer == locals.end()) return e;
      // A stored result is rounded here too, so that this kernel and later ones see the same value.
      const auto convert = is_stored(static_cast<TensorId>(e->number)) ? cast : unrounded_cast;
      return convert(value_of(*producer, stage.all_axes()), e->dtype);
    })(stage.value);

    const TensorId result = std::exchange(stage.buffer, local_for(stage.buffer));
    const std::vector<Index> offset = std::exchange(stage.subscripts, {});
    stage.value = before_rounding(stage.value);
    if (is_stored(result)) {
      const Expr value = cast(value_of(stage, stage.axes), flow.tensors[result].dtype);
      stores.push_back(elementwise(result, offset, stage.result_axes(), value));
    }
    locals.push_back(std::move(stage));
  }
  locals.insert(locals.end(), stores.begin(), stores.end());
  Draft draft = without_unread_locals(locals);
  coalesce_axes(draft);
  return sorted_into_sweeps(draft);
}

std::vector<Draft> split_long_reductions(Draft draft, const Target& target,
                                         std::vector<Slot>& tensors) {
  const auto cut = find_cut(draft, target);
  if (!cut) return {std::move(draft)};
  const auto& [axis, step] = *cut;
  const Index& length = extent_of(axis);
  const Index piece = variable("$piece", ceil_div(length, step));
  const Index within = step == 1 ? 0 : variable("$within", min(step, length - piece * step));

  Draft partial;
  Draft partial_stores;
  Draft final;
  for (const Stage& stage : draft) {
    if (!contains(stage.all_axes(), axis)) {
      final.push_back(stage);
      continue;
    }
    Stage part = substitute(stage, {{name_of(axis), piece * step + within}});
    if (stage.combiner) {
      std::erase(part.reduced, piece);
      part.axes.insert(part.axes.begin(), piece);
      if (part.reduced.empty()) part.combiner.reset();
      const auto tensor = static_cast<TensorId>(tensors.size());
      const DType dtype = stage.value->dtype;
      tensors.push_back({Slot::Kind::Temporary, dtype, extents_of(part.axes)});
      const Index offset = flatten(part.axes, extents_of(part.axes));
      partial_stores.push_back(elementwise(tensor, {offset}, part.axes, read_local(part)));
      final.push_back(
          {stage.buffer, {}, stage.axes, {piece}, stage.combiner, load(tensor, dtype, {offset})});
    }
    partial.push_back(std::move(part));
  }
  partial.insert(partial.end(), partial_stores.begin(), partial_stores.end());
  return {std::move(partial), std::move(final)};
}

}  // namespace braze
