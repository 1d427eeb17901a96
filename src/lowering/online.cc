#include "lowering/online.h"

#include <algorithm>
#include <cmath>

#include "ir/diagnostics.h"
#include "ir/kernel/attention.h"

namespace braze {
namespace {

/// A condition on the loops outside a block, which holds where the index is at least 0. An empty
/// Slack never holds.
using Slack = std::optional<Index>;

Slack either(const Slack& a, const Slack& b) { return a && b ? max(*a, *b) : a ? a : b; }
Slack both(const Slack& a, const Slack& b) { return a && b ? Slack(min(*a, *b)) : std::nullopt; }

/// Finds conditions under which a fact holds at every point of a block, whose loops are `inner`.
class BlockProver {
 public:
  explicit BlockProver(Axes inner) : inner_(std::move(inner)) {}

  /// The condition under which `score` is minus infinity throughout the block. Terms that are added
  /// to a mask are assumed to be finite.
  Slack is_masked(const Expr& score) {
    if (score->kind == ExprKind::Literal)
      return real_value(score) == -INFINITY ? Slack(0) : std::nullopt;
    if (const auto found = masked_.find(score); found != masked_.end()) return found->second;
    Slack result;
    if (score.is(Op::Select)) {
      result = either(both(is(score[0], true), is_masked(score[1])),
                      both(is(score[0], false), is_masked(score[2])));
      result = either(result, both(is_masked(score[1]), is_masked(score[2])));
    } else if (score.is(Op::Add)) {
      result = either(is_masked(score[0]), is_masked(score[1]));
    } else if (score.is(Op::Fma)) {
      result = is_masked(score[2]);
    } else if ((score.is(Op::Cast) && is_float(score[0]->dtype)) ||
               ((score.is(Op::Mul) || score.is(Op::Div)) && score[1]->kind == ExprKind::Literal &&
                real_value(score[1]) > 0)) {
      result = is_masked(score[0]);
    }
    return masked_[score] = result;
  }

 private:
  [[nodiscard]] Slack is(const Expr& condition, bool value, int depth = 0) const {
    constexpr int kMostDepth = 8;
    if (depth > kMostDepth) return std::nullopt;
    if (condition.is(Op::Not)) return is(condition[0], !value, depth + 1);
    if (condition.is(Op::And) || condition.is(Op::Or)) {
      return (condition.is(Op::And) == value ? both : either)(is(condition[0], value, depth + 1),
                                                              is(condition[1], value, depth + 1));
    }
    if (condition->kind != ExprKind::Holds || !condition->operands.empty()) return std::nullopt;
    Slack result = value ? Slack(0) : std::nullopt;
    for (const Index& slack : condition->guard)
      result = value ? both(result, least(slack)) : either(result, least(-slack - 1));
    return result;
  }

  /// The least value of `e` in the block, which is at a corner if `e` is affine.
  [[nodiscard]] Slack least(Index e) const {
    for (const Index& axis : inner_) {
      const auto step = coefficient_of(e, axis).value_or(axis).constant();
      if (!step) return std::nullopt;
      e = e - axis * *step + (extent_of(axis) - 1) * std::min<int64_t>(*step, 0);
    }
    const bool is_outside =
        std::ranges::none_of(inner_, [&](auto& axis) { return mentions(e, axis); });
    return is_outside ? Slack(e) : std::nullopt;
  }

  Axes inner_;
  ExprMap<Slack> masked_;
};

Expr result_of(const Stage& stage) {
  return load(stage.buffer, stage.value->dtype, stage.subscripts);
}

bool has_loop(const ScheduledStage& scheduled, const Index& variable) {
  return std::ranges::count(scheduled.loops, variable, &NestLoop::variable) > 0;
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
  const Expr weight = softmax_weight(peak.stage.value, result_of(peak.stage));
  const auto weights =
      std::ranges::find(nest.stages, weight, [](auto& s) { return s.stage.value; });
  if (peak.stage.combiner != Op::Max || !contains(peak.stage.reduced, blocks) ||
      weights == nest.stages.end() ||
      nest.buffers[weights->stage.buffer].storage != Storage::Local) {
    refuse("it is not the peak of a softmax over {}", blocks);
  }
  peak.is_running = true;
  const Expr term = result_of(weights->stage);
  for (ScheduledStage& other : nest.stages) {
    const Stage& stage = other.stage;
    if (!has_loop(other, blocks) || &other == &*weights) continue;
    const bool is_sum =
        stage.combiner == Op::Add && contains(stage.reduced, blocks) &&
        (stage.value == term || (stage.value.is(Op::Mul) && stage.value[0] == term &&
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
    if (nest.common_depth(peak - all.begin(), other - all.begin()) <= depth ||
        keys == inner.end() || !keys->subtotals ||
        std::ranges::count(other->loops, true, &NestLoop::subtotals) != 1) {
      refuse("{} does not take one subtotal of each of the peak's blocks", nest.name_of(*other));
    }
  }
}

}  // namespace braze
