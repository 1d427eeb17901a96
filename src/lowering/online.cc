#include "lowering/online.h"

#include <algorithm>

#include "ir/diagnostics.h"
#include "ir/kernel/attention.h"
#include "lowering/block_prover.h"

namespace braze {
namespace {

Expr result_of(const Stage& stage) {
  return load(stage.buffer, stage.value->dtype, stage.subscripts);
}

bool has_loop(const ScheduledStage& scheduled, const Index& variable) {
  return std::ranges::count(scheduled.loops, variable, &NestLoop::variable) > 0;
}

/// Whether `e` is `weight`, perhaps rounded.
bool is_rounded(const Expr& e, const Expr& weight) {
  return e == weight || (e.is(Op::Cast) && is_float(e->dtype) && is_rounded(e[0], weight));
}

/// The stage that weighs each score against `peak`, or null.
const ScheduledStage* find_weights(const Nest& nest, const Stage& peak) {
  const Expr distance = softmax_weight(peak.value, result_of(peak))[0];
  const auto found = std::ranges::find_if(nest.stages, [&](const ScheduledStage& scheduled) {
    const Expr& e = scheduled.stage.value;
    const auto is_fixed = [](const Expr& part) {
      return part->kind != ExprKind::Load &&
             std::ranges::none_of(part->indices, mentions_variables);
    };
    return e.is(Op::Exp) &&
           (e[0] == distance ||
            (e[0].is(Op::Fma) && e[0][0] == distance && e[0][1]->kind == ExprKind::Literal &&
             std::ranges::all_of(subexpressions(e[0][2]), is_fixed)));
  });
  return found == nest.stages.end() ? nullptr : &*found;
}

void mark_idle_blocks(ScheduledStage& score, const Index& blocks) {
  const auto loop = std::ranges::find(score.loops, blocks, &NestLoop::variable);
  Axes inner;
  for (auto other = loop + 1; other < score.loops.end(); ++other) inner.push_back(other->variable);
  if (loop != score.loops.end()) loop->idle = BlockProver(inner).is_masked(score.stage.value);
}

}  // namespace

void make_online(Nest& nest, size_t place, const Index& blocks) {
  ScheduledStage& peak = nest.stages[place];
  const ScheduledStage* weights = find_weights(nest, peak.stage);
  if (peak.stage.combiner != Op::Max || !contains(peak.stage.reduced, blocks) ||
      weights == nullptr || nest.buffers[weights->stage.buffer].storage != Storage::Local) {
    refuse("it is not the peak of a softmax over {}", blocks);
  }
  peak.is_running = true;
  peak.weight = weights->stage.value;
  const Expr term = result_of(weights->stage);
  for (ScheduledStage& other : nest.stages) {
    const Stage& stage = other.stage;
    if (!has_loop(other, blocks) || &other == weights) continue;
    const bool is_sum =
        stage.combiner == Op::Add && contains(stage.reduced, blocks) &&
        (stage.value == term || (stage.value.is(Op::Mul) && is_rounded(stage.value[0], term) &&
                                 std::ranges::count(loads_of(stage.value[1]), term) == 0));
    if (reads(stage, peak.stage.buffer) || (reads(stage, weights->stage.buffer) && !is_sum))
      refuse("{} needs the final peak", nest.name_of(other));
    if (is_sum) other.relative_to = peak.stage.buffer;
    if (result_of(stage) == peak.stage.value) mark_idle_blocks(other, blocks);
  }
}

void check_online(const Nest& nest) {
  const auto& all = nest.stages;
  const auto peak = std::ranges::find_if(all, &ScheduledStage::is_running);
  if (peak == all.end()) return;
  const int depth = peak->first_reduced();
  for (auto other = peak; other != all.end(); ++other) {
    if (other != peak && !other->relative_to) continue;
    const auto inner =
        std::span(other->loops).subspan(std::min<size_t>(depth + 1, other->loops.size()));
    const auto keys = std::ranges::find_if(inner, &NestLoop::is_reduced);
    const auto subtotals = std::ranges::count(other->loops, true, &NestLoop::subtotals);
    // Threads combine their parts of the peak, and must all get there.
    const bool is_misplaced = keys == inner.end() || (other->folding_threads().is_bound() &&
                                                      other == peak && keys != inner.begin());
    if (nest.common_depth(peak - all.begin(), other - all.begin()) <= depth || is_misplaced ||
        subtotals != (keys->subtotals ? 1 : 0) || (other == peak && subtotals == 0)) {
      refuse("{} does not take one subtotal of each of the peak's blocks", nest.name_of(*other));
    }
  }
}

}  // namespace braze
