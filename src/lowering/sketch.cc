#include "lowering/sketch.h"

#include <algorithm>

#include "lowering/passes.h"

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

Sketch::Sketch(const Kernel& kernel, const Target& target)
    : kernel_(kernel),
      target_(target),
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

Schedule choose_schedule(const Kernel& kernel, const Target& target) {
  Sketch sketch(kernel, target);
  if (!sketch_contraction(sketch)) sketch_sweeps(sketch);
  return std::move(sketch).finish();
}

}  // namespace braze
