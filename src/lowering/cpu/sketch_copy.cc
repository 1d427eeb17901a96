#include <algorithm>

#include "lowering/cpu/sketches.h"

namespace braze::cpu {
namespace {

std::optional<std::string> contiguous_loop(const Sketch& sketch, const std::string& copy,
                                           const LoopLevel& level, bool takes_reversed) {
  for (const Expr& read : loads_of(sketch.scheduled(copy).stage.value)) {
    for (const Index& loop : sketch.loops_within({copy}, level)) {
      const auto step = coefficient_of(read->indices[0], loop);
      if (step == Index(1) || (step == Index(-1) && takes_reversed)) return name_of(loop);
    }
  }
  return std::nullopt;
}

/// Collapses `source` with the loops that carry on its run of memory, as a filter's rows and
/// channels do for its columns. Returns the loop that then walks the run.
std::string lengthen_run(Sketch& sketch, const std::string& copy, const LoopLevel& level,
                         const std::string& source, const std::string& vector_loop) {
  const std::vector<Expr> reads = loads_of(sketch.scheduled(copy).stage.value);
  const Axes loops = sketch.loops_within({copy}, level);
  std::vector<std::string> run = {source};
  while (true) {
    const Index inner = sketch.loop_named(copy, run[0]);
    const auto carries_on = [&](const Index& outer) {
      return outer != inner && name_of(outer) != vector_loop &&
             std::ranges::all_of(reads, [&](const Expr& read) {
               const auto step = coefficient_of(read->indices[0], inner);
               return read->guard.empty() && step &&
                      coefficient_of(read->indices[0], outer) == *step * extent_of(inner);
             });
    };
    const auto outer = std::ranges::find_if(loops, carries_on);
    if (!extent_of(inner).constant() || extent_of(inner) % sketch.lanes() == 0 ||
        extent_of(inner) == 1 || outer == loops.end())
      break;
    run.insert(run.begin(), name_of(*outer));
  }
  if (run.size() == 1) return source;
  sketch.add({copy}, Reorder{run});
  sketch.add({copy}, Collapse{run});
  return collapsed_name({run});
}

}  // namespace

std::vector<int> transposed_widths(const Index& loop, int lanes) {
  const auto rest =
      static_cast<int>(std::min<int64_t>(extent_of(loop).constant().value_or(lanes), lanes));
  if (rest < lanes) return unrolled(rest);
  return lanes >= 8 ? std::vector{lanes, 4, 1} : unrolled(lanes);
}

void copy_along(Sketch& sketch, const std::string& copy, const LoopLevel& level,
                const std::string& loop) {
  if (!sketch.has_loop(copy, loop)) return;
  auto source = contiguous_loop(sketch, copy, level, true);
  const bool transposes = source && source != loop;
  if (transposes) source = lengthen_run(sketch, copy, level, *source, loop);
  sketch.add({copy}, Reorder{{loop}});
  sketch.add({copy},
             Vectorize{loop, sketch.lanes(), transposes ? std::vector{1} : std::vector{2, 1}});
  if (transposes)
    sketch.add({copy}, Unroll{*source,
                              transposed_widths(sketch.loop_named(copy, *source), sketch.lanes())});
}

void copy_as_it_lies(Sketch& sketch, const std::string& copy, const LoopLevel& level) {
  if (const auto loop = contiguous_loop(sketch, copy, level, false))
    copy_along(sketch, copy, level, *loop);
}

}  // namespace braze::cpu
