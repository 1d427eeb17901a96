#include "lowering/schedule.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <utility>

#include "ir/diagnostics.h"
#include "ir/graph/access.h"
#include "lowering/alignment.h"
#include "lowering/idle_blocks.h"
#include "lowering/online.h"
#include "lowering/padding.h"
#include "lowering/storage.h"
#include "lowering/words.h"

namespace braze {
namespace {

/// The loops that `offset` depends on, with a vector loop last.
Axes packing_axes(const ScheduledStage& scheduled, const Index& offset) {
  Axes axes;
  for (const bool vector : {false, true}) {
    for (const NestLoop& loop : scheduled.loops) {
      if ((loop.stepping.lanes > 1) == vector && mentions(offset, loop.variable))
        axes.push_back(loop.variable);
    }
  }
  return axes;
}

/// The offset to prefetch, for a load at `offset` that reads the same dense panel in each step of
/// the loop `repeat`. Each of the first `passes` steps fetches one part of the next panel.
///
/// Take loops p, j < 16 (vectorised), i (`repeat`, unrolled by 6) and k < 64, with 4 passes:
///
///     offset = 1024*p + 16*k + j
///     next   = 1024             the stride of p, the innermost loop that changes the panel
///     size   = 1024             the elements in a panel
///     within = 16*k             how far the load is into its panel, without the lanes
///     pass   = min(i / 6, 3)
///     result = 1024*p + 1024 + 256*pass + 4*k
///
/// So while k walks all of panel p, the prefetch walks a quarter of panel p + 1.
Index offset_ahead(const std::vector<NestLoop>& loops, const NestLoop& repeat, Index offset,
                   int passes) {
  Index next = 0;
  Index size = 0;
  Index within = 0;
  for (const NestLoop& loop : loops) {
    const Index stride = coefficient_of(offset, loop.variable).value_or(0);
    if (&loop < &repeat && loop.stepping.lanes == 1) {
      if (stride != 0) next = stride;
      continue;
    }
    offset = offset - stride * loop.variable;
    size = max(size, stride * fixed_bound(extent_of(loop.variable)));
    if (loop.stepping.lanes == 1) within = within + stride * loop.variable;
  }
  const Index pass = min(repeat.variable / repeat.stepping.copies[0], passes - 1);
  return offset + next + pass * (size / passes) + within / passes;
}

void replace_value(ScheduledStage& scheduled, const Expr& from, const Expr& to) {
  scheduled.stage.value =
      Rewriter([&](const Expr& e) { return e == from ? to : e; })(scheduled.stage.value);
}

void substitute_in(ScheduledStage& scheduled, const Substitution& values) {
  scheduled.stage = substitute(scheduled.stage, values);
  for (NestLoop& loop : scheduled.loops) loop.variable = substitute(loop.variable, values);
  for (Prefetch& hint : scheduled.prefetches) hint.offset = substitute(hint.offset, values);
  scheduled.guard = substitute(scheduled.guard, values);
}

/// A guard that holds if each loop of `scheduled` that is not among `others` runs at least once.
/// Loops whose extents depend on other loops are ignored.
Guard runs_beyond(const ScheduledStage& scheduled, const Axes& others) {
  Guard guard;
  for (const NestLoop& loop : scheduled.loops) {
    const Index& extent = extent_of(loop.variable);
    if (!contains(others, loop.variable) && !mentions_variables(extent))
      guard.push_back(extent - 1);
  }
  return simplify_guard(guard);
}

/// Adds `guard` to the loads of parameters that move along none of `axes`.
Expr guard_fixed_loads(const Nest& nest, const Expr& value, const Axes& axes, const Guard& guard) {
  return Rewriter([&](const Expr& e) {
    if (e->kind != ExprKind::Load || nest.buffers[e->number].storage == Storage::Local ||
        std::ranges::any_of(axes, [&](const Index& axis) { return mentions(e, axis); })) {
      return e;
    }
    ExprNode guarded = *e;
    guarded.guard.insert(guarded.guard.end(), guard.begin(), guard.end());
    return Expr(std::move(guarded));
  })(value);
}

/// How many of its buffer's elements `read` takes at once: several if it loads a word.
int elements_in(const Nest& nest, const Expr& read) {
  return size_of(read->dtype) / size_of(nest.buffers[read->number].dtype);
}

bool is_power_of_two(int n) { return n > 0 && std::has_single_bit(static_cast<unsigned>(n)); }

class Applier {
 public:
  Applier(Nest& nest, const std::string& stage) : nest_(nest), place_(find_stage(stage)) {}

  void operator()(const Split& step) {
    if (step.factor < 1 || step.factor > INT32_MAX)
      refuse("a loop cannot be split by {}", step.factor);
    const auto position = find_loop(step.loop);
    const Index extent = extent_of(position->variable);
    const Index outer = variable(step.loop + ".o", ceil_div(extent, step.factor));
    const bool is_even = extent % step.factor == 0;
    const Index inner = variable(
        step.loop + ".i", is_even ? step.factor : min(step.factor, extent - outer * step.factor));
    *position = {inner, position->is_reduced};
    loops().insert(position, {outer, position->is_reduced});

    substitute_in(scheduled(), {{step.loop, outer * step.factor + inner}});
  }

  void operator()(const Reorder& step) {
    const Axes folded = reduced_loops();
    for (const std::string& name : step.loops) {
      const auto position = find_loop(name);
      std::rotate(position, position + 1, loops().end());
    }
    if (scheduled().stage.is_scan() && reduced_loops() != folded)
      refuse("a scan has to keep the order of its steps");
  }

  void operator()(const Vectorize& step) {
    if (!is_power_of_two(step.lanes)) refuse("lanes are a power of 2");
    if (step.copies.empty() || step.copies.back() != 1 ||
        std::ranges::adjacent_find(step.copies, std::less_equal()) != step.copies.end())
      refuse("the numbers of copies have to fall to 1, as in 4|2|1");
    find_loop(step.loop)->stepping = {step.lanes, step.copies};
  }

  void operator()(const Unroll& step) { (*this)(Vectorize{step.loop, 1, step.copies}); }

  void operator()(const Parallel& step) {
    scheduled().parallel_depth = scheduled().depth_of(step.level);
  }

  void operator()(const Spread& step) {
    find_loop(step.loop);
    if (nest_.spread || step.run < 1) refuse("one loop can be spread, in runs of at least 1");
    nest_.spread = step;
  }

  void operator()(const Share& step) {
    scheduled().shared_depth = scheduled().depth_of(step.level);
  }

  void operator()(const Subtotal& step) {
    const auto loop = find_loop(step.loop);
    if (!loop->is_reduced) refuse("loop {} is not reduced", step.loop);
    if (scheduled().stage.is_scan()) refuse("a scan's reader needs every running total");
    loop->subtotals = true;
  }

  void operator()(const Online& step) {
    make_online(nest_, place_, find_loop(step.loop)->variable);
  }

  void operator()(const Skip& step) {
    const NestLoop loop = *find_loop(step.loop);
    if (!loop.is_reduced) refuse("loop {} is not reduced", step.loop);
    mark_idle_blocks(nest_, loop.variable);
    add_idle_test(nest_, loop.variable);
  }

  void operator()(const ReadAhead& step) {
    const auto passes = find_loop(step.loop);
    for (const Expr& read : loads_of(scheduled().stage.value)) {
      const auto buffer = static_cast<BufferId>(read->number);
      if (nest_.buffers[buffer].name != step.buffer || step.passes < 1) continue;
      const Index ahead = offset_ahead(loops(), *passes, read->indices[0], step.passes);
      scheduled().prefetches.push_back({buffer, ahead * elements_in(nest_, read)});
      return;
    }
    refuse("it does not load {}, or there are no passes", step.buffer);
  }

  void operator()(const Stream& step) {
    for (const Expr& read : loads_of(scheduled().stage.value)) {
      const auto buffer = static_cast<BufferId>(read->number);
      if (nest_.buffers[buffer].name != step.buffer ||
          nest_.buffers[buffer].storage == Storage::Local)
        continue;
      find_loop(step.loop)->streams.emplace_back(buffer, step.distance);
      return;
    }
    refuse("it does not load a parameter {}", step.buffer);
  }

  void operator()(const Keep& step) {
    const std::vector<Expr> parts = subexpressions(scheduled().stage.value);
    const size_t before = find_stage(step.before);
    if (step.value < 0 || step.value >= std::ssize(parts) || before > place_ ||
        !can_keep(parts[step.value])) {
      refuse("value {} cannot be kept ahead of {}", step.value, step.before);
    }
    const Expr& value = parts[step.value];
    const int shared = scheduled().depth_of(step.level);
    const auto id = static_cast<BufferId>(nest_.buffers.size());
    ScheduledStage kept{{id, {}, {}, {}, std::nullopt, value}, {}};
    Buffer buffer{fmt::format("kept{}", id), value->dtype, Storage::Local};
    for (int depth = 0; depth < std::ssize(loops()); ++depth) {
      const Index& axis = loops()[depth].variable;
      if (depth >= shared && !mentions(value, axis)) continue;
      kept.loops.push_back({axis});
      kept.stage.axes.push_back(axis);
      buffer.shape.push_back(fixed_bound(extent_of(axis)));
    }
    kept.stage.subscripts = kept.stage.axes;

    // The new stage runs even if a loop that it was hoisted out of is empty. A load omits an axis
    // of at most one element, and would be out of bounds if that axis were empty, so guard such
    // loads.
    const Guard is_read = runs_beyond(scheduled(), kept.stage.axes);
    const Axes own(kept.stage.axes.begin() + shared, kept.stage.axes.end());
    kept.stage.value = guard_fixed_loads(nest_, value, own, is_read);
    const auto can_read = [&](const ScheduledStage& later) {
      const Axes axes = later.stage.all_axes();
      const Guard runs = runs_beyond(later, kept.stage.axes);
      return std::ranges::all_of(kept.stage.axes, [&](auto& i) { return contains(axes, i); }) &&
             (kept.stage.value == value ||
              std::ranges::all_of(is_read, [&](auto& term) { return contains(runs, term); }));
    };

    const Expr read = load(id, value->dtype, kept.stage.axes);
    for (ScheduledStage& later : std::span(nest_.stages).subspan(place_)) {
      if (can_read(later)) replace_value(later, value, read);
    }
    nest_.buffers.push_back(std::move(buffer));
    nest_.stages.insert(nest_.stages.begin() + static_cast<int>(before), std::move(kept));
  }

  void operator()(const Pack& step) {
    for (const Expr& read : loads_of(scheduled().stage.value)) {
      if (nest_.buffers[read->number].name != step.buffer) continue;
      const auto packing = find_packing(nest_, scheduled(), read);
      if (!packing) break;
      const Axes axes = packing_axes(scheduled(), read->indices[0]);
      const Index offset = flatten(
          axes, Shape(packing->extents.begin(), packing->extents.begin() + std::ssize(axes)));
      replace_value(scheduled(), read, load(packing->buffer, read->dtype, {offset}));
      nest_.packings.push_back(*packing);
      return;
    }
    refuse("{} is not a constant that is read once, at fixed strides", step.buffer);
  }

  void operator()(const MultiplyWith& step) {
    const auto table = dot_instructions();
    const auto row = std::ranges::find(table, step.instruction, &DotInstruction::name);
    if (row == table.end()) refuse("there is no such instruction");
    const auto loop = find_loop(step.loop);
    const Index axis = loop->variable;
    Stage& stage = scheduled().stage;
    const auto depends_on_it = [&](const NestLoop& other) {
      return mentions(extent_of(other.variable), axis);
    };
    if (!stage.is_contraction() || !loop->is_reduced || !computes(*row, stage.value) ||
        std::ranges::any_of(loops(), depends_on_it) || !scheduled().prefetches.empty())
      refuse("the instruction does not compute this loop's sum");
    const Index words = variable(step.loop, ceil_div(extent_of(axis), row->group));
    stage.value = multiply_words(*row, stage.value, axis, words, nest_.buffers);
    std::ranges::replace(stage.reduced, axis, words);
    *loop = {words, true};
  }

  void operator()(const Inline& /*step*/) {
    const Stage stage = scheduled().stage;
    if (stage.combiner || nest_.buffers[stage.buffer].storage != Storage::Local) {
      refuse("it is a reduction or an output");
    }
    nest_.stages.erase(nest_.stages.begin() + static_cast<int>(place_));
    for (ScheduledStage& reader : nest_.stages) {
      replace_value(reader, load(stage.buffer, stage.value->dtype, stage.subscripts), stage.value);
      if (reads(reader.stage, stage.buffer)) refuse("{} has other loops", nest_.name_of(reader));
    }
  }

  void operator()(const Collapse& step) {
    if (step.loops.size() < 2) refuse("it takes two loops or more");
    const auto first = find_loop(step.loops[0]);
    Axes axes;
    for (const std::string& name : step.loops) {
      const auto loop = find_loop(name);
      if (loop - first != std::ssize(axes) || loop->is_reduced != first->is_reduced ||
          std::ranges::any_of(
              axes, [&](auto& axis) { return mentions(extent_of(loop->variable), axis); })) {
        refuse("loop {} does not follow, or differs in kind, or is uneven", name);
      }
      axes.push_back(loop->variable);
    }
    if (!first->is_reduced) join_subscripts(axes);
    Index rest = variable(collapsed_name(step), product(extents_of(axes)));
    *first = {rest, first->is_reduced};
    loops().erase(first + 1, first + std::ssize(axes));
    Substitution values;
    for (size_t i = axes.size(); i-- > 0; rest = rest / extent_of(axes[i])) {
      values.emplace(step.loops[i], i == 0 ? rest : rest % extent_of(axes[i]));
    }
    substitute_in(scheduled(), values);
    scheduled().stage = map_indices(scheduled().stage, join_remainders);
  }

  void operator()(const RunIn& step) {
    const Team& team = step.team;
    const int64_t threads = int64_t{team.size} * team.per_block;
    const bool spans_warps = team.size > kWarpThreads && !team.is_interleaved;
    if (!is_power_of_two(team.size) || !is_power_of_two(team.per_block) || threads < kWarpThreads ||
        threads > kMostThreads || (spans_warps && team.per_block > 1) ||
        (team.is_interleaved && team.per_block > kWarpThreads)) {
      refuse("they do not fill a block's warps");
    }
    nest_.team = team;
  }

  void operator()(const Bind& step) {
    const auto [count, stride] = step.binding;
    if (!is_power_of_two(count) || !is_power_of_two(stride) || count > kMostThreads / stride)
      refuse("they are not threads of one block");
    find_loop(step.loop)->binding = step.binding;
  }

  void operator()(const Publish& step) {
    const Stage& stage = scheduled().stage;
    if (stage.combiner || nest_.buffers[stage.buffer].storage != Storage::Local ||
        step.padding < 0) {
      refuse("it is a reduction or an output, or the padding is negative");
    }
    scheduled().published = step;
  }

  void operator()(const Pad& step) {
    const Index axis = find_loop(step.loop)->variable;
    if (step.length > INT32_MAX || !prove_at_most(extent_of(axis), step.length))
      refuse("loop {} may be longer than that", step.loop);
    const Guard is_real = within_extent(axis);
    set_extent(axis, step.length);
    const Index padded = find_loop(step.loop)->variable;
    guard_extra_iterations(nest_, padded, substitute(is_real, {{step.loop, padded}}));
  }

  void operator()(const Pipeline& step) {
    constexpr int kDeepest = 8;
    if (step.depth < 2 || step.depth > kDeepest) refuse("a pipeline is 2 to {} deep", kDeepest);
    find_loop(step.loop)->pipeline_depth = step.depth;
  }

  void operator()(const Tensorize& step) {
    const auto table = matrix_instructions();
    const auto row = std::ranges::find(table, step.instruction, &MatrixInstruction::name);
    if (row == table.end()) refuse("there is no such instruction");
    scheduled().instruction = &*row;
  }

  void operator()(const LoadFragments& /*step*/) { scheduled().loads_fragments = true; }

  void operator()(const Align& step) {
    if (!is_power_of_two(step.lanes)) refuse("lanes are a power of 2");
    const Index axis = find_loop(step.loop)->variable;
    const Index& extent = extent_of(axis);
    nest_.precondition.is_aligned = true;
    for (ScheduledStage& other : nest_.stages) {
      other.stage =
          assume_aligned(other.stage, nest_.buffers, axis, step.lanes, nest_.precondition.sizes);
    }
    // A stage's only loop may end in a partial vector. With more loops, a partial vector would
    // misalign the next row, so assume that the extent is a multiple too.
    if (loops().size() > 1 && !mentions_variables(extent)) {
      set_extent(axis, assume_multiple(extent, step.lanes, nest_.precondition.sizes));
    }
  }

  void operator()(const Limit& step) {
    const Index axis = find_loop(step.loop)->variable;
    if (mentions_variables(extent_of(axis))) refuse("loop {} is uneven", step.loop);
    nest_.precondition.sizes.push_back(step.most - extent_of(axis));
    set_extent(axis, min(extent_of(axis), step.most));
  }

  void operator()(const When& step) {
    const Index extent = extent_of(find_loop(step.loop)->variable);
    if (mentions_variables(extent)) refuse("loop {} is uneven", step.loop);
    nest_.precondition.sizes.push_back(extent - step.least);
    nest_.precondition.sizes.push_back(step.most - extent);
  }

 private:
  /// If each of `axes` is a subscript of the stage's local, makes them one subscript, in the stage
  /// and in its readers.
  void join_subscripts(const Axes& axes) {
    Stage& producer = scheduled().stage;
    Buffer& local = nest_.buffers[producer.buffer];
    if (local.storage != Storage::Local) return;
    std::vector<size_t> places;
    for (const Index& axis : axes) {
      const auto place = std::ranges::find(producer.subscripts, axis);
      if (place == producer.subscripts.end()) return;
      places.push_back(place - producer.subscripts.begin());
    }
    const auto join = [&](Position position) {
      Position parts;
      for (const size_t place : places) parts.push_back(std::exchange(position[place], 0));
      position[places.back()] = flatten(parts, extents_of(axes));
      return position;
    };
    producer.subscripts = join(producer.subscripts);
    local.shape[places.back()] = product(extents_of(axes));
    Rewriter rejoin([&](const Expr& e) {
      const bool reads_it = e->kind == ExprKind::Load && e->number == producer.buffer;
      return reads_it ? load(producer.buffer, e->dtype, join(e->indices)) : e;
    });
    for (ScheduledStage& reader : nest_.stages) reader.stage.value = rejoin(reader.stage.value);
  }

  void set_extent(const Index& axis, const Index& extent) {
    const Substitution values = {{name_of(axis), variable(name_of(axis), extent)}};
    for (ScheduledStage& other : nest_.stages) substitute_in(other, values);
  }

  ScheduledStage& scheduled() { return nest_.stages[place_]; }
  std::vector<NestLoop>& loops() { return scheduled().loops; }

  Axes reduced_loops() {
    Axes axes;
    for (const NestLoop& loop : loops()) {
      if (loop.is_reduced) axes.push_back(loop.variable);
    }
    return axes;
  }

  [[nodiscard]] size_t find_stage(const std::string& name) const {
    for (size_t i = 0; i < nest_.stages.size(); ++i) {
      if (nest_.name_of(nest_.stages[i]) == name) return i;
    }
    refuse("there is no stage {}", name);
  }

  std::vector<NestLoop>::iterator find_loop(const std::string& name) {
    const auto found =
        std::ranges::find(loops(), name, [](auto& loop) { return name_of(loop.variable); });
    if (found == loops().end()) refuse("there is no loop {}", name);
    return found;
  }

  Nest& nest_;
  size_t place_;
};

}  // namespace

int ScheduledStage::first_reduced() const {
  return static_cast<int>(std::ranges::find(loops, true, &NestLoop::is_reduced) - loops.begin());
}

ThreadBinding ScheduledStage::folding_threads() const {
  const auto found =
      std::ranges::find_if(loops, [](auto& l) { return l.is_reduced && l.binding.is_bound(); });
  return found == loops.end() ? ThreadBinding() : found->binding;
}

std::optional<int> ScheduledStage::pipelined_loop() const {
  const auto found = std::ranges::find_if(loops, [](auto& l) { return l.pipeline_depth > 1; });
  return found == loops.end() ? std::nullopt : std::optional<int>(found - loops.begin());
}

int ScheduledStage::depth_of(const LoopLevel& level) const {
  if (level.loop == LoopLevel().loop) return 0;
  const auto found =
      std::ranges::find(loops, level.loop, [](auto& loop) { return name_of(loop.variable); });
  if (found != loops.end()) return static_cast<int>(found - loops.begin()) + 1;
  unsigned count = 0;
  const char* end = level.loop.data() + level.loop.size();
  if (std::from_chars(level.loop.data(), end, count) != std::from_chars_result{end, {}})
    refuse("there is no loop {}", level.loop);
  if (count > loops.size()) refuse("there are not {} loops", count);
  return static_cast<int>(count);
}

LoopLevel ScheduledStage::level_at(int depth) const {
  return depth == 0 ? LoopLevel() : LoopLevel{name_of(loops.at(depth - 1).variable)};
}

int Nest::common_depth(size_t first, size_t second) const {
  int depth = static_cast<int>(stages[first].loops.size());
  for (size_t i = first + 1; i <= second; ++i) depth = std::min(depth, stages[i].shared_depth);
  return depth;
}

Nest unscheduled(const Kernel& kernel) {
  Nest nest{kernel.name, kernel.buffers, {}, {}};
  for (const Stage& stage : kernel.stages) {
    ScheduledStage& scheduled = nest.stages.emplace_back(ScheduledStage{stage, {}});
    for (const Index& axis : stage.all_axes())
      scheduled.loops.push_back({axis, contains(stage.reduced, axis)});
  }
  return nest;
}

void apply_step(const Step& step, Nest& nest) {
  try {
    std::visit(Applier(nest, step.stage), step.action);
  } catch (const Error& error) {
    refuse("step '{}' of kernel {}: {}", to_string(step), nest.name, error.what());
  }
}

Nest replay(const Kernel& kernel, const Schedule& schedule) {
  Nest nest = unscheduled(kernel);
  for (const Step& step : schedule) apply_step(step, nest);
  return nest;
}

std::string collapsed_name(const Collapse& step) {
  std::string name;
  for (const std::string& loop : step.loops) name += name.empty() ? loop : "_" + loop.substr(1);
  return name;
}

std::optional<Packing> find_packing(const Nest& nest, const ScheduledStage& scheduled,
                                    const Expr& load) {
  if (load->kind != ExprKind::Load || !load->operands.empty() || !load->guard.empty())
    return std::nullopt;
  const auto buffer = static_cast<BufferId>(load->number);
  ptrdiff_t uses = std::ranges::count(nest.packings, buffer, &Packing::buffer);
  for (const ScheduledStage& other : nest.stages) {
    uses +=
        std::ranges::count(loads_of(other.stage.value), buffer, [](auto& e) { return e->number; });
  }
  if (nest.buffers[buffer].storage != Storage::Constant || uses != 1) return std::nullopt;

  Packing packing{buffer, 0, {}, {}};
  Index start = load->indices[0];
  for (const Index& axis : packing_axes(scheduled, start)) {
    const auto stride = coefficient_of(start, axis).value_or(axis).constant();
    const auto extent = fixed_bound(extent_of(axis)).constant();
    if (!stride || !extent) return std::nullopt;
    packing.extents.push_back(*extent);
    packing.strides.push_back(*stride);
    start = start - axis * *stride;
  }
  if (!start.constant() || packing.extents.empty()) return std::nullopt;
  packing.start = Polynomial::offset(start);
  // A word's elements stay together.
  if (const int elements = elements_in(nest, load); elements > 1) {
    packing.start *= elements;
    for (int64_t& stride : packing.strides) stride *= elements;
    packing.extents.push_back(elements);
    packing.strides.push_back(1);
  }
  return packing;
}

}  // namespace braze
