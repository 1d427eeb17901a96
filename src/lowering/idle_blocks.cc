#include "lowering/idle_blocks.h"

#include <algorithm>
#include <cmath>

#include "ir/diagnostics.h"
#include "lowering/block_prover.h"
#include "target/kernel_cost.h"

namespace braze {
namespace {

/// A longer test would cost too much beside the work that it may save.
constexpr int kMostTestInstructions = 32;

Expr truth(bool value) { return integer_literal(DType::Bool, value ? 1 : 0); }

Expr both(const Expr& a, const Expr& b) {
  if (a == truth(false) || b == truth(true) || a == b) return a;
  return b == truth(false) || a == truth(true) ? b : a & b;
}

Expr either(const Expr& a, const Expr& b) {
  if (a == truth(true) || b == truth(false) || a == b) return a;
  return b == truth(true) || a == truth(false) ? b : a | b;
}

bool is_positive_literal(const Expr& e) {
  return e->kind == ExprKind::Literal && real_value(e) > 0;
}

bool has_loop(const ScheduledStage& scheduled, const Index& variable) {
  return std::ranges::count(scheduled.loops, variable, &NestLoop::variable) > 0;
}

/// Finds a condition, on positions and parameters, under which a point of a block has no effect.
class IdlePoints {
 public:
  IdlePoints(const Nest& nest, const Index& blocks) : nest_(nest), blocks_(blocks) {}

  Expr condition() {
    Expr idle = truth(true);
    for (const ScheduledStage& scheduled : nest_.stages) {
      const Stage& stage = scheduled.stage;
      if (!has_loop(scheduled, blocks_)) continue;
      if (!contains(stage.reduced, blocks_)) {
        if (!is_local(stage.buffer)) return truth(false);
      } else if (stage.combiner == Op::Add) {
        idle = both(idle, is(stage.value, 0));
      } else {
        idle = both(idle, stage.combiner == Op::Max ? is(stage.value, -INFINITY) : truth(false));
      }
    }
    return idle;
  }

 private:
  [[nodiscard]] bool is_local(int64_t buffer) const {
    return nest_.buffers[buffer].storage == Storage::Local;
  }

  /// Where `e` is surely `identity`, which is 0 or minus infinity.
  Expr is(const Expr& e, double identity) {
    ExprMap<Expr>& known = identity == 0 ? zeros_ : masked_;
    if (const auto found = known.find(e); found != known.end()) return found->second;
    Expr result = is_float(e->dtype) ? derive(e, identity) : truth(false);
    return known[e] = std::move(result);
  }

  Expr derive(const Expr& e, double identity) {
    if (e->kind == ExprKind::Literal) return truth(real_value(e) == identity);
    if (e->kind == ExprKind::Load) return of_load(e, identity);
    if (e.is(Op::Cast)) return is(e[0], identity);
    if (e.is(Op::Select)) return of_choice(e[0], is(e[1], identity), is(e[2], identity));
    if (identity == 0) {
      if (e.is(Op::Exp)) return is(e[0], -INFINITY);
      return e.is(Op::Mul) ? either(is(e[0], 0), is(e[1], 0)) : truth(false);
    }
    const auto first = [&] { return is(e[0], identity); };
    const auto scaled = [&] { return is_positive_literal(e[1]) ? first() : truth(false); };
    if (e.is(Op::Sub)) return first();
    if (e.is(Op::Add)) return either(first(), is(e[1], identity));
    if (e.is(Op::Fma)) return either(scaled(), is(e[2], identity));
    return e.is(Op::Mul) || e.is(Op::Div) ? scaled() : truth(false);
  }

  Expr of_load(const Expr& e, double identity) {
    if (!is_local(e->number)) {
      const bool may_mask = identity != 0 && mentions(e, blocks_);
      return may_mask ? equal(cast(e, arithmetic_type(e->dtype)), identity) : truth(false);
    }
    const auto map = std::ranges::find_if(nest_.stages, [&](const ScheduledStage& scheduled) {
      return !scheduled.stage.combiner && result_of(scheduled.stage) == e;
    });
    return map == nest_.stages.end() ? truth(false) : is(map->stage.value, identity);
  }

  [[nodiscard]] Expr of_choice(const Expr& choice, const Expr& if_true,
                               const Expr& if_false) const {
    if (std::ranges::any_of(loads_of(choice), [&](auto& e) { return is_local(e->number); }))
      return both(if_true, if_false);
    if (if_true == truth(true)) return either(choice, if_false);
    if (if_false == truth(true)) return either(~choice, if_true);
    return if_true == if_false ? if_true : either(both(choice, if_true), both(~choice, if_false));
  }

  const Nest& nest_;
  const Index& blocks_;
  ExprMap<Expr> zeros_;
  ExprMap<Expr> masked_;
};

/// Adds conditions each of which is enough for `condition` to have this `value`.
void add_alternatives(const Expr& condition, bool value, std::vector<Expr>& alternatives) {
  if (condition.is(Op::Not)) return add_alternatives(condition[0], !value, alternatives);
  if (!condition.is(value ? Op::Or : Op::And)) {
    alternatives.push_back(value ? condition : ~condition);
    return;
  }
  for (const Expr& part : condition->operands) add_alternatives(part, value, alternatives);
}

/// The first stage that folds over `blocks`, and its loops within a block.
struct BlockLoops {
  BlockLoops(const Nest& nest, const Index& blocks)
      : fold(*std::ranges::find_if(nest.stages,
                                   [&](auto& s) { return contains(s.stage.reduced, blocks); })),
        depth(fold.depth_of({name_of(blocks)})) {
    for (const NestLoop& loop : std::span(fold.loops).subspan(depth))
      inner.push_back(loop.variable);
  }

  [[nodiscard]] Axes loops_of(const Expr& e) const {
    Axes loops = inner;
    std::erase_if(loops, [&](const Index& loop) { return !mentions(e, loop); });
    return loops;
  }

  const ScheduledStage& fold;
  int depth;
  Axes inner;
};

auto first_stage_in(Nest& nest, const Index& blocks) {
  return std::ranges::find_if(nest.stages, [&](auto& stage) { return has_loop(stage, blocks); });
}

}  // namespace

void mark_idle_blocks(Nest& nest, const Index& blocks) {
  const Slack idle =
      BlockProver(BlockLoops(nest, blocks).inner).is(IdlePoints(nest, blocks).condition(), true);
  for (ScheduledStage& scheduled : nest.stages) {
    for (NestLoop& loop : scheduled.loops) {
      if (loop.variable == blocks && loop.is_reduced) loop.idle = idle;
    }
  }
}

void add_idle_test(Nest& nest, const Index& blocks) {
  const BlockLoops block(nest, blocks);
  std::vector<Expr> tests;
  add_alternatives(IdlePoints(nest, blocks).condition(), true, tests);
  std::erase_if(tests, [&](const Expr& test) {
    return total_instructions(test) > kMostTestInstructions ||
           (loads_of(test).empty() && BlockProver(block.inner).is(test, true)) ||
           test->kind == ExprKind::Literal;
  });
  if (tests.empty()) return;
  // A mask of whole blocks, or of whole keys, takes far less reading than one of points.
  const auto loop_count = [&](const Expr& test) { return block.loops_of(test).size(); };
  const size_t fewest = loop_count(std::ranges::min(tests, {}, loop_count));
  Expr idle = truth(false);
  for (const Expr& test : tests) {
    if (fewest > 0 || loop_count(test) == 0) idle = either(idle, test);
  }

  const auto id = static_cast<BufferId>(nest.buffers.size());
  ScheduledStage test{{id, {}, {}, block.loops_of(idle), std::nullopt, cast(~idle, DType::I32)},
                      {}};
  if (!test.stage.reduced.empty()) test.stage.combiner = Op::Max;
  for (const NestLoop& loop : std::span(block.fold.loops).first(block.depth))
    test.stage.axes.push_back(test.loops.emplace_back(loop.variable).variable);
  for (const Index& loop : test.stage.reduced) test.loops.push_back({loop, true});
  test.stage.subscripts = test.stage.axes;
  test.tests_at = block.depth;
  nest.buffers.push_back(
      {fmt::format("live{}", id), DType::I32, Storage::Local, extents_of(test.stage.axes)});
  nest.stages.insert(first_stage_in(nest, blocks), std::move(test));
}

void check_idle_blocks(const Nest& nest) {
  for (size_t place = 0; place < nest.stages.size(); ++place) {
    const ScheduledStage& scheduled = nest.stages[place];
    for (int depth = 0; depth < std::ssize(scheduled.loops); ++depth) {
      const NestLoop& loop = scheduled.loops[depth];
      const bool tests = scheduled.tests_at == depth + 1;
      if (!loop.idle && !tests) continue;
      const auto around = std::span(scheduled.loops).first(depth + 1);
      if (tests && (nest.team || scheduled.first_reduced() != depth + 1 ||
                    !std::ranges::all_of(around, &Stepping::is_plain, &NestLoop::stepping)))
        refuse("{} needs a CPU, and plain loops around it", nest.name_of(scheduled));
      for (size_t other = 0; other < nest.stages.size(); ++other) {
        if (has_loop(nest.stages[other], loop.variable) &&
            nest.common_depth(std::min(place, other), std::max(place, other)) <= depth)
          refuse("{} does not share loop {}, which skips blocks", nest.name_of(nest.stages[other]),
                 loop.variable);
      }
    }
  }
}

}  // namespace braze
