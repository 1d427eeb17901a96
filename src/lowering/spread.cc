#include "lowering/spread.h"

#include <algorithm>

#include "ir/diagnostics.h"

namespace braze {
namespace {

/// Threads finish unevenly by about one task, so each wants several.
constexpr int64_t kTasksPerThread = 6;

const NestLoop* find_loop(const ScheduledStage& scheduled, const std::string& name) {
  const auto found = std::ranges::find(scheduled.loops, name,
                                       [](const NestLoop& loop) { return name_of(loop.variable); });
  return found != scheduled.loops.end() ? &*found : nullptr;
}

Index spread_variable(const Nest& nest, const Spread& step) {
  for (const ScheduledStage& scheduled : nest.stages) {
    if (const NestLoop* loop = find_loop(scheduled, step.loop)) return loop->variable;
  }
  refuse("no stage has the loop {} that is spread", step.loop);
}

Index at_first_iteration(const Index& e) {
  return replace_atoms(e, [](const Atom& atom) {
    return atom.kind == AtomKind::Variable ? std::optional(Index(0)) : std::nullopt;
  });
}

bool is_longest_at_first(const Index& extent) {
  const Atom* least = as_atom(extent);
  if (least != nullptr && least->kind == AtomKind::Min)
    return std::ranges::all_of(least->args, is_longest_at_first);
  return prove_at_most(extent, at_first_iteration(extent));
}

/// Whether `read` takes from `producer` only what the same iteration of `variable` wrote.
bool stays_in_iteration(const Expr& read, const Stage& producer, const Index& variable) {
  const auto moves = [&](const Index& subscript) { return mentions(subscript, variable); };
  return std::ranges::any_of(producer.subscripts, moves) &&
         std::ranges::equal(producer.subscripts, read->indices, [&](auto& written, auto& at) {
           return !moves(written) || written == at;
         });
}

void restrict_loops(Block& block, const Index& whole, const Index& first, const Index& part) {
  for (Stmt& stmt : block) {
    auto* loop = std::get_if<Loop>(&stmt);
    if (loop == nullptr) continue;
    if (loop->variable != whole) {
      restrict_loops(loop->body, whole, first, part);
      continue;
    }
    loop->variable = part;
    loop->body = substitute(std::move(loop->body), {{name_of(whole), first + part}});
  }
}

}  // namespace

void check_spread(const Nest& nest) {
  if (!nest.spread) return;
  const Index variable = spread_variable(nest, *nest.spread);
  const auto require = [&](bool holds, std::string_view problem) {
    if (!holds) refuse("loop {} is spread, but {}", variable, problem);
  };
  require(!nest.team, "only a CPU's tasks have parts");
  require(is_longest_at_first(extent_of(variable)), "it may be longer than it is at first");
  for (const ScheduledStage& scheduled : nest.stages) {
    const NestLoop* loop = find_loop(scheduled, nest.spread->loop);
    const Stage& stage = scheduled.stage;
    if (loop == nullptr) {
      require(nest.buffers[stage.buffer].storage == Storage::Local, "an output does not have it");
      continue;
    }
    require(loop->variable == variable && !loop->is_reduced &&
                loop - scheduled.loops.data() >= scheduled.parallel_depth,
            "in some stage it is reduced, parallel or of another length");
    for (const ScheduledStage& reader : nest.stages) {
      for (const Expr& read : loads_of(reader.stage.value)) {
        require(read->number != stage.buffer || stays_in_iteration(read, stage, variable),
                "one iteration reads what another writes");
      }
    }
  }
}

Function spread_tasks(Function function, const Nest& nest) {
  if (!nest.spread) return function;
  const Index whole = spread_variable(nest, *nest.spread);
  const int64_t run = nest.spread->run;
  const Index runs = max(ceil_div(at_first_iteration(extent_of(whole)), run), 1);
  if (runs == 1) return function;

  const auto define = [&](const char* what, const Index& value) {
    const Index name =
        symbol(fmt::format("${}.{}", what, function.name), {1, interval_of(runs).max});
    function.definitions.push_back({name, value});
    return name;
  };
  const Index tasks = max(product(extents_of(function.tasks)), 1);
  const Index wanted = max(ceil_div(kTasksPerThread * (thread_count() - 1), tasks), 1);
  const Index runs_in_part = ceil_div(runs, wanted);
  const Index length = define("runs", runs_in_part) * run;
  const Index part = variable("$part", define("parts", ceil_div(runs, max(runs_in_part, 1))));
  const Index first = part * length;
  restrict_loops(function.body, whole, first,
                 variable(name_of(whole), max(min(length, extent_of(whole) - first), 0)));
  function.tasks.push_back(part);
  return function;
}

}  // namespace braze
