#include "fusion/draft.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "fusion/axes.h"

namespace braze {
namespace {

BufferId local_for(TensorId tensor) { return -1 - tensor; }

/// The float32 that an op's half result was computed as.
Expr before_rounding(const Expr& e) {
  return e.is(Op::Cast) && e->form == Form::Unrounded && is_half(e->dtype) ? e[0] : e;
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

}  // namespace

BufferId unused_local(const Draft& draft) {
  return std::min(std::ranges::min(draft, {}, &Stage::buffer).buffer, 0) - 1;
}

Stage elementwise(BufferId buffer, std::vector<Index> subscripts, Axes axes, Expr value) {
  return {buffer, std::move(subscripts), std::move(axes), {}, std::nullopt, std::move(value)};
}

std::vector<StageSummary> summaries_of(const Draft& draft) {
  std::vector<StageSummary> summaries;
  std::ranges::transform(draft, std::back_inserter(summaries), summary_of);
  return summaries;
}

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
      return inlines ? producer.value : result_of(producer);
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

}  // namespace braze
