#include "lowering/cpu/sketches.h"

namespace braze::cpu {
namespace {

std::optional<std::string> contiguous_loop(const Sketch& sketch, const std::string& copy,
                                           const LoopLevel& level) {
  for (const Expr& read : loads_of(sketch.scheduled(copy).stage.value)) {
    for (const Index& loop : sketch.loops_within({copy}, level)) {
      if (coefficient_of(read->indices[0], loop) == Index(1)) return name_of(loop);
    }
  }
  return std::nullopt;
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
  sketch.add({copy}, Reorder{{loop}});
  const auto source = contiguous_loop(sketch, copy, level);
  const bool transposes = source && source != loop;
  sketch.add({copy},
             Vectorize{loop, sketch.lanes(), transposes ? std::vector{1} : std::vector{2, 1}});
  if (transposes)
    sketch.add({copy}, Unroll{*source,
                              transposed_widths(sketch.loop_named(copy, *source), sketch.lanes())});
}

void copy_as_it_lies(Sketch& sketch, const std::string& copy, const LoopLevel& level) {
  if (const auto loop = contiguous_loop(sketch, copy, level))
    copy_along(sketch, copy, level, *loop);
}

}  // namespace braze::cpu
