#include "lowering/sketch.h"

#include <algorithm>
#include <unordered_set>

#include "ir/diagnostics.h"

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

Stages Sketch::all_stages() const {
  Stages stages;
  for (const Statement& statement : nest_.statements) stages.push_back(nest_.name_of(statement));
  return stages;
}

const Statement& Sketch::statement(const std::string& stage) const {
  return *std::ranges::find(nest_.statements, stage, [&](auto& s) { return nest_.name_of(s); });
}

bool Sketch::has_loop(const std::string& stage, const std::string& loop) const {
  return std::ranges::any_of(statement(stage).loops, [&](const NestLoop& other) {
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

Variant Sketch::finish(std::string suffix) && {
  for (const auto& [name, value] : settings_) {
    if (std::ranges::count(knobs_, name, &Knob::name) == 0) refuse("there is no knob {}", name);
  }
  return {std::move(suffix), std::move(steps_), std::move(knobs_)};
}

void Sketch::add(const Stages& stages, const decltype(Step::action)& action) {
  for (const std::string& stage : stages)
    apply_step(steps_.emplace_back(Step{stage, action}), nest_);
}

std::string Sketch::block(const Stages& stages, const Index& axis, int64_t size,
                          std::vector<std::string>* outer) {
  std::string name = name_of(axis);
  if (prove_at_most(extent_of(axis), size)) return name;
  add(stages, Split{name, size});
  if (outer) outer->push_back(name + ".o");
  return name + ".i";
}

std::string Sketch::keep(const std::string& stage, const Expr& value, const std::string& before,
                         int depth) {
  const std::vector<Expr> parts = subexpressions(statement(stage).stage.value);
  add({stage},
      Keep{static_cast<int>(std::ranges::find(parts, value) - parts.begin()), before, depth});
  return nest_.buffers.back().name;
}

std::vector<std::string> Sketch::pack(const std::string& stage, const Expr& value,
                                      const std::function<bool(const Expr&)>& is_wanted) {
  std::vector<std::string> packed;
  for (const Expr& read : loads_of(value)) {
    if (!find_packing(nest_, statement(stage), read) || !is_wanted(read)) continue;
    add({stage}, Pack{packed.emplace_back(nest_.buffers[read->number].name)});
  }
  return packed;
}

std::vector<Stages> Sketch::sweeps() const {
  std::vector<Stages> sweeps;
  Axes axes;
  std::unordered_set<int64_t> unfinished;
  for (const Statement& statement : nest_.statements) {
    const Stage& stage = statement.stage;
    const Stages alone = {nest_.name_of(statement)};
    const bool waits = std::ranges::any_of(loads_of(stage.value),
                                           [&](auto& e) { return unfinished.contains(e->number); });
    if (sweeps.empty() || waits || !same_axes(axes, loops_from(alone, 0))) {
      sweeps.emplace_back();
      axes = loops_from(alone, 0);
      unfinished.clear();
    }
    sweeps.back().push_back(alone[0]);
    if (stage.combiner) unfinished.insert(stage.buffer);
  }
  return sweeps;
}

Sweep Sketch::describe(const Stages& sweep) const {
  Sweep result{loops_from(sweep, 0), {}, {}};
  const auto is_flat = [&](BufferId id) { return nest_.buffers[id].storage != Storage::Local; };
  std::vector<Expr> values;
  for (const std::string& name : sweep) {
    const Stage& stage = statement(name).stage;
    result.reduced = joined(std::move(result.reduced), stage.reduced);
    for (const Access& access : accesses_of(stage, is_flat)) result.accesses.push_back(access);
    values.push_back(stage.value);
  }
  for (const Expr& part : subexpressions(values)) result.instructions += own_cost(part);
  return result;
}

Axes Sketch::loops_from(const Stages& sweep, int depth) const {
  Axes axes;
  for (const NestLoop& loop : std::span(statement(sweep[0]).loops).subspan(depth))
    axes.push_back(loop.variable);
  return axes;
}

void Sketch::join(const std::vector<Stages>& sweeps, int tasks, int shared) {
  for (const Stages& stages : sweeps) {
    add(stages, Parallel{tasks});
    if (&stages != sweeps.data()) add({stages[0]}, Share{tasks + shared});
    add({stages.begin() + 1, stages.end()},
        Share{static_cast<int>(statement(stages[0]).loops.size())});
  }
}

void Sketch::share_alike(int tasks, int most) {
  const Stages all = all_stages();
  add(all, Parallel{tasks});
  for (size_t i = 1; i < all.size(); ++i) {
    const std::vector<NestLoop>& loops = statement(all[i]).loops;
    const auto alike = std::ranges::mismatch(
        loops, statement(all[i - 1]).loops,
        [](auto& a, auto& b) { return a.variable == b.variable && a.tiling == b.tiling; });
    add({all[i]}, Share{std::min(static_cast<int>(alike.in1 - loops.begin()), most)});
  }
}

Axes in_memory_order(Axes axes) {
  std::ranges::sort(
      axes, {}, [](const Index& axis) { return std::pair(name_of(axis).size(), name_of(axis)); });
  return axes;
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
