#include "lowering/fragments.h"

#include <algorithm>

#include "ir/diagnostics.h"
#include "ir/graph/access.h"
#include "target/tensor_cores.h"

namespace braze {
namespace {

constexpr int kGroups = MatrixInstruction::kGroups;
constexpr int kMembers = MatrixInstruction::kMembers;
constexpr int kSumRun = MatrixInstruction::kSumRun;

std::span<const NestLoop> inner_loops(const ScheduledStage& scheduled) {
  return std::span(scheduled.loops).last(kFragmentLoops);
}

/// Gives the stage's innermost loops these values.
Substitution at(const ScheduledStage& scheduled, const std::array<Index, kFragmentLoops>& values) {
  Substitution substitution;
  for (int i = 0; i < kFragmentLoops; ++i)
    substitution.emplace(name_of(inner_loops(scheduled)[i].variable), values[i]);
  return substitution;
}

/// An iteration of a tensorised stage that uses `cell`.
Substitution at(const ScheduledStage& scheduled, MatrixRole role, const MatrixCell& cell) {
  const Index row = role == MatrixRole::Right ? 0 : cell.across;
  const Index column = role == MatrixRole::Left    ? 0
                       : role == MatrixRole::Right ? cell.across
                                                   : cell.along;
  return at(scheduled, {row / kGroups, row % kGroups, column / kSumRun, column % kSumRun,
                        role == MatrixRole::Sum ? 0 : cell.along});
}

/// The operand of `term` that has this role. The left one is that which changes with the rows.
Expr operand(const ScheduledStage& scheduled, const Expr& term, MatrixRole role) {
  const bool is_in_order = mentions(scheduled.stage.value[0], inner_loops(scheduled)[1].variable);
  return narrow_operand(term[is_in_order == (role == MatrixRole::Left) ? 0 : 1]);
}

bool is_local_load(const Nest& nest, const Expr& e, bool is_published) {
  return e->kind == ExprKind::Load &&
         std::ranges::any_of(nest.stages, [&](const ScheduledStage& producer) {
           return producer.stage.buffer == e->number &&
                  producer.published.has_value() == is_published;
         });
}

bool is_product_of_fragments(const Nest& nest, const ScheduledStage& scheduled) {
  const Expr& term = scheduled.stage.value;
  if (scheduled.stage.combiner != Op::Add || !term.is(Op::Mul)) return false;
  const Expr left = operand(scheduled, term, MatrixRole::Left);
  const Expr right = operand(scheduled, term, MatrixRole::Right);
  const auto loops = inner_loops(scheduled);
  const MatrixInstruction& instruction = *scheduled.instruction;
  return is_local_load(nest, left, false) && is_local_load(nest, right, false) &&
         left->number != right->number && left->dtype == instruction.left &&
         right->dtype == instruction.right && term->dtype == instruction.sum &&
         !mentions(right, loops[0].variable) && !mentions(right, loops[1].variable) &&
         !mentions(left, loops[2].variable) && !mentions(left, loops[3].variable);
}

bool has_inner_loops(const ScheduledStage& scheduled, const std::vector<NestLoop>& wanted) {
  return std::ssize(scheduled.loops) - std::max(scheduled.shared_depth, scheduled.parallel_depth) >=
             kFragmentLoops &&
         std::ranges::equal(inner_loops(scheduled), wanted, [](auto& a, auto& b) {
           return extent_of(a.variable) == extent_of(b.variable) && a.binding == b.binding &&
                  a.is_reduced == b.is_reduced && !a.subtotals;
         });
}

NestLoop loop_of(int64_t length, ThreadBinding binding = {}, bool is_reduced = false) {
  return {.variable = variable("$any", length), .is_reduced = is_reduced, .binding = binding};
}

/// The threads of a warp keep together, since the only loops that part them are the instruction's.
bool keeps_warps_whole(const Nest& nest, const ScheduledStage& scheduled) {
  const auto outer = std::span(scheduled.loops).first(scheduled.loops.size() - kFragmentLoops);
  return nest.team && nest.team->size >= kWarpThreads && !nest.team->is_interleaved &&
         std::ranges::none_of(outer, [](const NestLoop& loop) {
           return loop.binding.is_bound() && loop.binding.stride < kWarpThreads;
         });
}

Stmt multiplication(const ScheduledStage& scheduled, BufferId target, const Index& offset,
                    const Expr& term) {
  const MatrixInstruction& instruction = *scheduled.instruction;
  // Every thread has its cells at the same offsets, so those of the first will do.
  const auto fragment = [&](MatrixRole role, int64_t buffer, const Index& element) {
    Fragment result{static_cast<BufferId>(buffer), {}};
    for (const MatrixCell& cell : cells_of(instruction, role, 0, 0))
      result.offsets.push_back(substitute(element, at(scheduled, role, cell)));
    return result;
  };
  const auto of_operand = [&](MatrixRole role) {
    const Expr read = operand(scheduled, term, role);
    return fragment(role, read->number, read->indices[0]);
  };
  return MultiplyFragments{&instruction, of_operand(MatrixRole::Left),
                           of_operand(MatrixRole::Right),
                           fragment(MatrixRole::Sum, target, offset)};
}

Stmt loading(const ScheduledStage& scheduled, BufferId target, const Index& offset,
             const Expr& read) {
  const int run = 4 / size_of(read->dtype);
  Fragment into{target, {}};
  for (int i = 0; i < 4 * run; ++i) {
    const int matrix = i / run;
    into.offsets.push_back(
        substitute(offset, at(scheduled, {matrix / 2, matrix % 2, 0, 0, i % run})));
  }
  const Index thread = variable("$line", kWarpThreads);
  const Index matrix = thread / kGroups;
  const Index line = thread % kGroups;
  const Index step = variable("$along", int64_t{kMembers} * run);
  for (const bool is_transposed : {false, true}) {
    const Index group = is_transposed ? step : line;
    const Index cell = is_transposed ? line : step;
    const Index place = join_remainders(substitute(
        read->indices[0], at(scheduled, {matrix / 2, matrix % 2, group, cell / run, cell % run})));
    const Index start = place - step;
    if (mentions(start, step) || start % extent_of(step) != 0 || (is_transposed && run != 2))
      continue;
    const LoadFragment lines{into, static_cast<BufferId>(read->number), start, is_transposed};
    return Loop{thread, {lines}, {}, {kWarpThreads, 1}};
  }
  refuse("fragments are loaded only from aligned lines of 16 bytes");
}

}  // namespace

void check_fragments(const Nest& nest, const ScheduledStage& scheduled) {
  if (!works_on_fragments(scheduled)) return;
  const Stage& stage = scheduled.stage;
  const NestLoop groups = loop_of(kGroups, kGroupThreads);
  const NestLoop members = loop_of(kMembers, kMemberThreads);
  const bool has_loops =
      scheduled.instruction != nullptr
          ? has_inner_loops(scheduled, {loop_of(2), groups, members, loop_of(kSumRun),
                                        loop_of(scheduled.instruction->depth(), {}, true)})
          : has_inner_loops(scheduled, {loop_of(2), loop_of(2), groups, members,
                                        loop_of(4 / size_of(stage.value->dtype))});
  if (!has_loops || !keeps_warps_whole(nest, scheduled))
    refuse("{} lacks the loops of its instruction", nest.name_of(scheduled));
  const bool has_value = scheduled.instruction != nullptr
                             ? is_product_of_fragments(nest, scheduled)
                             : is_local_load(nest, stage.value, true) && !stage.combiner;
  if (!has_value || scheduled.published || nest.buffers[stage.buffer].storage != Storage::Local)
    refuse("{} does not compute what its instruction does", nest.name_of(scheduled));
}

ScheduledStage operand_reader(const ScheduledStage& scheduled, const ScheduledStage& producer) {
  ScheduledStage reader = scheduled;
  reader.loops.resize(reader.loops.size() - kFragmentLoops);
  const auto add_loop = [&](const NestLoop& loop) {
    return reader.loops.emplace_back(loop).variable;
  };
  const auto add_bound_loop = [&](const ThreadBinding& threads) {
    const auto loop = std::ranges::find(producer.loops, threads, &NestLoop::binding);
    if (loop == producer.loops.end() || extent_of(loop->variable) != threads.count)
      refuse("an operand is not dealt to the groups and members of a warp");
    return add_loop(*loop);
  };
  const Expr& term = scheduled.stage.value;
  const MatrixRole role =
      operand(scheduled, term, MatrixRole::Left)->number == producer.stage.buffer
          ? MatrixRole::Left
          : MatrixRole::Right;
  const Index group = add_bound_loop(kGroupThreads);
  const Index member = add_bound_loop(kMemberThreads);
  // A thread's cells are a grid of runs, so three loops walk them all.
  const std::vector<MatrixCell> cells = cells_of(*scheduled.instruction, role, group, member);
  const int run = scheduled.instruction->run();
  const int halves = static_cast<int>(cells.size()) / run / 2;
  MatrixCell cell = cells[0];
  cell.along = cell.along + add_loop({variable("$element", run)}) +
               add_loop({variable("$turn", 2)}) * (cells.end()[-run].along - cells[0].along);
  cell.across =
      cell.across + add_loop({variable("$half", halves)}) * (cells.back().across - cells[0].across);
  reader.stage.value = substitute_node(operand(scheduled, term, role), at(scheduled, role, cell));
  reader.stage = map_indices(reader.stage, join_remainders);
  return reader;
}

Stmt fragment_statement(const ScheduledStage& scheduled, BufferId target, const Index& offset,
                        const Expr& value) {
  return (scheduled.instruction != nullptr ? multiplication : loading)(scheduled, target, offset,
                                                                       value);
}

}  // namespace braze
