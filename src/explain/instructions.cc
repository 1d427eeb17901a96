#include "explain/instructions.h"

#include <algorithm>
#include <set>

#include "driver/pipeline.h"

namespace braze::explain {
namespace {

/// The instructions to load or store at `offset`: one, or one for each lane if they lie apart.
Instructions of_access(const Index& offset) {
  const int lanes = lanes_of(offset);
  if (lanes == 1) return {.all = 1};
  const auto stride = coefficient_of(offset, lane(lanes));
  // The stride of a run-time broadcast is 0 or 1.
  if (stride && interval_of(*stride).min >= 0 && interval_of(*stride).max <= 1) return {.all = 1};
  return {static_cast<double>(lanes), static_cast<double>(lanes)};
}

/// A loop, with the instructions of one iteration apart from those of the loops within it.
struct CountedLoop {
  Index variable;
  Instructions own = {};
  std::vector<CountedLoop> inner = {};

  [[nodiscard]] bool has_extent_in(const Index& outer) const {
    return std::ranges::any_of(inner, [&](const CountedLoop& loop) {
      return mentions(extent_of(loop.variable), outer) || loop.has_extent_in(outer);
    });
  }
};

class FunctionCounter {
 public:
  CountedLoop run(const Function& function) && {
    CountedLoop whole = count(variable("$once", 1), function.body);
    for (auto task = function.tasks.rbegin(); task != function.tasks.rend(); ++task)
      whole = {*task, {}, {std::move(whole)}};
    return whole;
  }

 private:
  CountedLoop count(const Index& variable, const Block& body) {
    const size_t known = evaluated_in_order_.size();
    CountedLoop counted{variable};
    for (const Stmt& stmt : body) {
      if (const auto* loop = std::get_if<Loop>(&stmt)) {
        // A loop with a condition is a fallback, which usual values skip.
        if (!loop->condition) counted.inner.push_back(count(loop->variable, loop->body));
      } else if (const auto* store = std::get_if<Store>(&stmt)) {
        counted.own += count(*store);
      } else if (const auto* local = std::get_if<Allocate>(&stmt);
                 local && !local->scratch_offset) {
        on_stack_.insert(local->buffer);
      }
    }
    for (; evaluated_in_order_.size() > known; evaluated_in_order_.pop_back())
      evaluated_.erase(evaluated_in_order_.back());
    return counted;
  }

  Instructions count(const Store& store) {
    Instructions total = count_access(store.buffer, store.offset);
    if (store.combiner) total += total;
    if (store.combiner && !is_unrounded_product(store.value)) total += of_arithmetic(store.value);
    for (const Expr& e : subexpressions(store.value)) {
      if (!evaluated_.insert(e).second) continue;
      evaluated_in_order_.push_back(e);
      if (e->kind == ExprKind::Load) {
        total += count_access(static_cast<BufferId>(e->number), e->indices[0]);
      } else if (e->kind != ExprKind::Literal) {
        total += of_arithmetic(e);
      }
    }
    return total;
  }

  static Instructions of_arithmetic(const Expr& e) { return {1, e->lanes == 1 ? 1.0 : 0.0}; }

  /// A small local that is only accessed at fixed places is kept in registers.
  [[nodiscard]] Instructions count_access(BufferId buffer, const Index& offset) const {
    const bool is_fixed = substitute(offset, {{name_of(lane(2)), 0}}).constant().has_value();
    return is_fixed && on_stack_.contains(buffer) ? Instructions() : of_access(offset);
  }

  /// The expressions whose values the current block already has.
  ExprSet evaluated_;
  std::vector<Expr> evaluated_in_order_;
  std::set<BufferId> on_stack_;
};

int64_t value_of(const Index& e, const tuning::SymbolValues& leaves) {
  return evaluate(e, [&](const Atom& leaf) { return leaves.at(leaf.name); });
}

/// Where inner loops vary in length, as at a border, this counts the first and the last iteration,
/// and lets the middle one stand for the rest.
Instructions executed(const CountedLoop& loop, tuning::SymbolValues& leaves) {
  const int64_t extent = value_of(extent_of(loop.variable), leaves);
  Instructions total;
  const auto add = [&](int64_t iteration, int64_t times) {
    if (times <= 0) return;
    leaves[name_of(loop.variable)] = iteration;
    Instructions once = loop.own;
    for (const CountedLoop& inner : loop.inner) once += executed(inner, leaves);
    total += once * static_cast<double>(times);
  };
  const bool has_ends = extent > 1 && loop.has_extent_in(loop.variable);
  add(extent / 2, has_ends ? extent - 2 : extent);
  if (has_ends) {
    add(0, 1);
    add(extent - 1, 1);
  }
  return total;
}

}  // namespace

std::vector<Instructions> count_instructions(const Compilation& compilation, const Target& target,
                                             const tuning::SymbolValues& sizes) {
  const Program& program = compilation.program;
  PassLog log;
  std::vector<Routine> routines;
  routines.reserve(program.kernels.size());
  for (const Kernel& kernel : program.kernels)
    routines.push_back(lower(kernel, *compilation.schedules.find(kernel), target, log));

  std::vector<Instructions> counts;
  for (size_t position = 0; position < program.launches.size(); ++position) {
    tuning::SymbolValues leaves = tuning::sizes_in_launch(program, position, sizes);
    const auto repeats = static_cast<double>(tuning::repeats_of(program, position, leaves));
    const Routine& routine = routines[program.launches[position].kernel];
    for (const auto& [symbol, value] : routine.sizes)
      leaves[name_of(symbol)] = value_of(value, leaves);
    const auto holds = [&](const Index& slack) { return value_of(slack, leaves) >= 0; };
    const Function& chosen = *std::ranges::find_if(routine.variants, [&](const Function& variant) {
      return std::ranges::all_of(variant.precondition.sizes, holds);
    });
    counts.push_back(executed(FunctionCounter().run(chosen), leaves) * repeats);
  }
  return counts;
}

}  // namespace braze::explain
