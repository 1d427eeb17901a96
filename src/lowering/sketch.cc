#include "lowering/sketch.h"

#include <algorithm>
#include <cmath>

#include "ir/diagnostics.h"
#include "target/kernel_cost.h"

namespace braze {
namespace {

/// Narrow types widen to 32 bits, and 64-bit indices are few, so only float64 or a kernel of
/// nothing but 64-bit integers halves the lanes.
int main_type_bytes(const Kernel& kernel) {
  const auto has = [&](auto predicate) {
    return std::ranges::any_of(kernel.buffers, predicate, &Buffer::dtype);
  };
  const bool wide =
      has([](DType t) { return t == DType::F64; }) || !has([](DType t) { return size_of(t) < 8; });
  return wide ? 8 : 4;
}

}  // namespace

Sketch::Sketch(const Kernel& kernel, const Target& target, Settings settings)
    : kernel_(kernel),
      target_(target),
      settings_(std::move(settings)),
      nest_(unscheduled(kernel)),
      lanes_(target.vector_bytes / main_type_bytes(kernel)) {}

StageNames Sketch::all_stages() const {
  StageNames stages;
  for (const ScheduledStage& scheduled : nest_.stages) stages.push_back(nest_.name_of(scheduled));
  return stages;
}

const ScheduledStage& Sketch::scheduled(const std::string& stage) const {
  return *std::ranges::find(nest_.stages, stage, [&](auto& s) { return nest_.name_of(s); });
}

Index Sketch::loop_named(const std::string& stage, const std::string& loop) const {
  return scheduled(stage).loops.at(scheduled(stage).depth_of({loop}) - 1).variable;
}

bool Sketch::has_loop(const std::string& stage, const std::string& loop) const {
  return std::ranges::any_of(scheduled(stage).loops, [&](const NestLoop& other) {
    return name_of(other.variable) == loop;
  });
}

int Sketch::choose(const std::string& name, int64_t usual, std::vector<int64_t> choices) {
  const auto setting = settings_.find(name);
  if (setting != settings_.end() && std::ranges::count(choices, setting->second) == 0)
    refuse("knob {} cannot be {}", name, setting->second);
  if (std::ranges::count(knobs_, name, &Knob::name) == 0)
    knobs_.push_back({name, usual, std::move(choices)});
  return static_cast<int>(setting == settings_.end() ? usual : setting->second);
}

void Sketch::stream(const std::string& stage, const Expr& value, const std::string& loop,
                    int64_t bytes) {
  for (const Expr& read : loads_of(value)) {
    const Buffer buffer = nest_.buffers[read->number];
    if (buffer.storage == Storage::Local || bytes == 0) continue;
    const auto stride =
        coefficient_of(read->indices[0], loop_named(stage, loop)).value_or(0).constant();
    if (stride > 0) {
      const int64_t steps = std::max<int64_t>(bytes / *stride / size_of(read->dtype), 1);
      add({stage}, Stream{buffer.name, loop, static_cast<int>(steps)});
    }
  }
}

Variant Sketch::finish(std::string suffix) && {
  for (const auto& [name, value] : settings_) {
    if (std::ranges::count(knobs_, name, &Knob::name) == 0) refuse("there is no knob {}", name);
  }
  return {std::move(suffix), std::move(steps_), std::move(knobs_)};
}

void Sketch::add(const StageNames& stages, const Action& action) {
  for (const std::string& stage : stages)
    apply_step(steps_.emplace_back(Step{stage, action}), nest_);
}

std::string Sketch::block(const StageNames& stages, const Index& axis, int64_t size,
                          std::vector<std::string>* outer) {
  std::string name = name_of(axis);
  if (prove_at_most(extent_of(axis), size)) return name;
  add(stages, Split{name, size});
  if (outer) outer->push_back(name + ".o");
  return name + ".i";
}

std::string Sketch::keep(const std::string& stage, const Expr& value, const std::string& before,
                         const LoopLevel& level) {
  const std::vector<Expr> parts = subexpressions(scheduled(stage).stage.value);
  add({stage},
      Keep{static_cast<int>(std::ranges::find(parts, value) - parts.begin()), before, level});
  return nest_.buffers.back().name;
}

std::vector<std::string> Sketch::pack(const std::string& stage, const Expr& value,
                                      const std::function<bool(const Expr&)>& is_wanted) {
  std::vector<std::string> packed;
  for (const Expr& read : loads_of(value)) {
    if (!find_packing(nest_, scheduled(stage), read) || !is_wanted(read)) continue;
    add({stage}, Pack{packed.emplace_back(nest_.buffers[read->number].name)});
  }
  return packed;
}

void Sketch::pack_strided(const std::string& stage, const std::string& vector_loop) {
  const Index lanes = loop_named(stage, vector_loop);
  pack(stage, scheduled(stage).stage.value, [&](const Expr& read) {
    const auto stride = coefficient_of(read->indices[0], lanes);
    return stride != Index(0) && stride != Index(1);
  });
}

std::vector<StageNames> Sketch::sweeps() const {
  std::vector<StageSummary> stages;
  for (const ScheduledStage& scheduled : nest_.stages) {
    stages.push_back(summary_of(scheduled.stage));
    stages.back().axes = loops_within({nest_.name_of(scheduled)});
  }
  std::vector<StageNames> sweeps;
  for (const std::vector<size_t>& places : cut_into_sweeps(stages)) {
    StageNames& sweep = sweeps.emplace_back();
    for (const size_t place : places) sweep.push_back(nest_.name_of(nest_.stages[place]));
  }
  return sweeps;
}

Sweep Sketch::describe(const StageNames& sweep) const {
  Sweep result{loops_within(sweep), {}, {}};
  const auto is_flat = [&](BufferId id) { return nest_.buffers[id].storage != Storage::Local; };
  std::vector<Expr> values;
  for (const std::string& name : sweep) {
    const Stage& stage = scheduled(name).stage;
    result.reduced = joined(std::move(result.reduced), stage.reduced);
    result.is_product = stage.is_contraction();
    for (Access& access : accesses_of(stage, is_flat)) {
      access.is_constant = nest_.buffers[access.buffer].storage == Storage::Constant;
      result.accesses.push_back(std::move(access));
    }
    values.push_back(stage.value);
  }
  for (const Expr& part : subexpressions(values)) result.instructions += own_instructions(part);
  return result;
}

std::vector<Sweep> Sketch::describe_all() const {
  std::vector<Sweep> described;
  for (const StageNames& sweep : sweeps()) described.push_back(describe(sweep));
  return described;
}

LoopLevel Sketch::outer_level(const std::string& stage,
                              const std::vector<std::string>& excluded) const {
  LoopLevel level;
  for (const NestLoop& loop : scheduled(stage).loops) {
    const std::string& name = name_of(loop.variable);
    // A loop that `Split` made has its axis's name, up to the first dot.
    const std::string axis = name.substr(0, name.find('.'));
    const bool is_outer =
        std::ranges::any_of(kernel_.outer, [&](const Index& i) { return name_of(i) == axis; });
    if (!is_outer || std::ranges::count(excluded, name) > 0) break;
    level = {name};
  }
  return level;
}

LoopLevel Sketch::innermost_level(const std::string& stage) const {
  return scheduled(stage).level_at(static_cast<int>(scheduled(stage).loops.size()));
}

Axes Sketch::loops_within(const StageNames& sweep, const LoopLevel& level) const {
  const ScheduledStage& first = scheduled(sweep[0]);
  Axes axes;
  for (const NestLoop& loop : std::span(first.loops).subspan(first.depth_of(level)))
    axes.push_back(loop.variable);
  return axes;
}

void Sketch::join(const std::vector<StageNames>& sweeps, const LoopLevel& tasks,
                  const std::optional<LoopLevel>& shared) {
  for (const StageNames& stages : sweeps) {
    add(stages, Parallel{tasks});
    if (&stages != sweeps.data()) add({stages[0]}, Share{shared.value_or(tasks)});
    for (const std::string& stage : std::span(stages).subspan(1))
      add({stage}, Share{innermost_level(stage)});
  }
}

void Sketch::share_alike(const LoopLevel& tasks, const LoopLevel& deepest) {
  const int most = scheduled(kernel_.buffers[kernel_.stages[0].buffer].name).depth_of(deepest);
  const StageNames all = all_stages();
  add(all, Parallel{tasks});
  for (size_t i = 1; i < all.size(); ++i) {
    const ScheduledStage& scheduled = this->scheduled(all[i]);
    const auto differing = std::ranges::mismatch(
        scheduled.loops, this->scheduled(all[i - 1]).loops,
        [](auto& a, auto& b) { return a.variable == b.variable && a.stepping == b.stepping; });
    const auto alike = static_cast<int>(differing.in1 - scheduled.loops.begin());
    add({all[i]}, Share{scheduled.level_at(std::min(alike, most))});
  }
}

Axes in_memory_order(Axes axes) {
  std::ranges::sort(
      axes, {}, [](const Index& axis) { return std::pair(name_of(axis).size(), name_of(axis)); });
  return axes;
}

void sort_by_falling_stride(Axes& axes, const Index& offset) {
  const Axes before = axes;
  std::ranges::sort(axes, {}, [&](const Index& axis) {
    return std::pair(-std::abs(estimate(coefficient_of(offset, axis).value_or(INT32_MAX))),
                     std::ranges::find(before, axis));
  });
}

std::optional<Index> contiguous_outer_axis(const Kernel& kernel) {
  const Index& offset = kernel.stages.back().subscripts[0];
  const auto found = std::ranges::find(kernel.outer, Index(1),
                                       [&](auto& axis) { return coefficient_of(offset, axis); });
  return found == kernel.outer.end() ? std::nullopt : std::optional(*found);
}

std::optional<Index> transposed_axis(const Access& access, const Axes& axes,
                                     const Index& vector_axis) {
  if (access.is_store || !access.is_exact || stride_along(access, vector_axis) != Stride::Other)
    return std::nullopt;
  const auto found = std::ranges::find(
      axes, Index(1), [&](auto& axis) { return coefficient_of(access.offset, axis); });
  return found == axes.end() ? std::nullopt : std::optional(*found);
}

}  // namespace braze
