// An output overwrites only the element of an input that its own point reads. All other dependences
// pass through locals. A local lives for one iteration of the loops that its producer and readers
// share; those loops must therefore carry none of its dependences. On a GPU, a local outside shared
// memory must also be read by the thread that wrote it. ISL decides both from the subscripts, which
// are affine.

#include "lowering/legality.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <isl/cpp.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <ranges>

#include "ir/diagnostics.h"
#include "lowering/fragments.h"
#include "lowering/idle_blocks.h"
#include "lowering/online.h"
#include "lowering/spread.h"
#include "target/dot_products.h"
#include "target/tensor_cores.h"

namespace braze {
namespace {

/// Limits ISL's work, and so the time of a proof. Real kernels need far less.
constexpr unsigned long kMostOperations = 5'000'000;

void check_structure(const Nest& nest, size_t place) {
  const ScheduledStage& scheduled = nest.stages[place];
  const auto require = [&](bool holds, const NestLoop& loop, std::string_view problem) {
    if (!holds) refuse("loop {} of {} {}", loop.variable, nest.name_of(scheduled), problem);
  };
  const int tasks = nest.stages[0].parallel_depth;
  if (scheduled.parallel_depth != tasks || (place > 0 && scheduled.shared_depth < tasks)) {
    refuse("{} does not share the parallel loops", nest.name_of(scheduled));
  }
  const auto& loops = scheduled.loops;
  for (int depth = 0; depth < std::ssize(loops); ++depth) {
    const NestLoop& loop = loops[depth];
    if (depth < scheduled.shared_depth) {
      const auto& before = nest.stages[std::max<size_t>(place, 1) - 1].loops;
      require(place > 0 && depth < std::ssize(before) && before[depth].variable == loop.variable &&
                  before[depth].stepping == loop.stepping && before[depth].binding == loop.binding,
              loop, "differs from the loop that it is to share");
    }
    const Index& extent = extent_of(loop.variable);
    require(depth >= tasks || (loop.stepping.is_plain() && !loop.binding.is_bound() &&
                               !mentions_variables(extent)),
            loop, "is vectorised, unrolled, bound or uneven, and cannot be parallel");
    require(!loop.is_reduced || loop.stepping.lanes == 1 || depth + 1 == std::ssize(loops), loop,
            "is a vector reduction, and has to be innermost");
    for (int other = 0; other < std::ssize(loops); ++other) {
      require(!mentions(extent, loops[other].variable) ||
                  (other < depth && (nest.team || loops[other].stepping.is_plain())),
              loop, "has an extent that is not known where it starts");
      require(other == depth || loop.stepping.lanes == 1 || loops[other].stepping.lanes == 1, loop,
              "is not its only vector loop");
    }
  }
}

/// Checks that bound loops give each thread of the team its own iterations, and that every thread
/// reaches each point where the team synchronises.
void check_bindings(const Nest& nest, const ScheduledStage& scheduled) {
  const Team team = nest.team.value_or(Team{});
  const auto require = [&](bool holds, std::string_view problem) {
    if (!holds) refuse("{} {}", nest.name_of(scheduled), problem);
  };
  int taken = 0;
  int folds = 0;
  for (const NestLoop& loop : scheduled.loops) {
    const auto [count, stride] = loop.binding;
    if (!loop.binding.is_bound()) continue;
    require((taken & loop.binding.bits()) == 0 && loop.stepping.lanes == 1,
            "binds loops that overlap, or a vector");
    require(count * stride <= team.size, "binds more threads than the team has");
    taken |= loop.binding.bits();
    if (!loop.is_reduced) continue;
    const bool is_within_a_warp =
        count * stride <= kWarpThreads && !team.is_interleaved && !scheduled.stage.has_own_order();
    require(++folds == 1 && (count == team.size || is_within_a_warp),
            "is reduced by threads that are neither the whole team nor one run of a warp");
    // All the threads that meet have to get there equally often.
    const auto around = std::span(scheduled.loops).first(scheduled.first_reduced());
    const bool is_in_step =
        team.size >= kWarpThreads && !team.is_interleaved &&
        std::ranges::none_of(around, &ThreadBinding::is_bound, &NestLoop::binding);
    require(std::ssize(around) == scheduled.parallel_depth || is_in_step,
            "is reduced by the team within another loop");
  }
  require(!scheduled.published || (nest.team && team.per_block == 1),
          "is published, but its team has no block of its own");
  for (const NestLoop& loop : scheduled.loops) {
    require(!nest.team || loop.stepping.lanes == 1 ||
                (&loop == &scheduled.loops.back() &&
                 prove_at_most(extent_of(loop.variable), loop.stepping.lanes)),
            "has a vector loop that is not innermost, or is longer than its lanes");
  }
}

/// Checks that the stage at `place` can run ahead of the rest of its loop.
void check_pipeline(const Nest& nest, size_t place) {
  const ScheduledStage& scheduled = nest.stages[place];
  const auto depth = scheduled.pipelined_loop();
  if (!depth) return;
  const NestLoop& loop = scheduled.loops[*depth];
  const auto require = [&](bool holds, std::string_view problem) {
    if (!holds) refuse("{} is pipelined, but {}", nest.name_of(scheduled), problem);
  };
  const auto is_local = [&](const Expr& e) {
    return nest.buffers[e->number].storage == Storage::Local;
  };
  require(scheduled.published && std::ranges::none_of(loads_of(scheduled.stage.value), is_local),
          "is not published, or reads a local");
  require(*depth >= scheduled.parallel_depth && loop.stepping.is_plain() &&
              std::ranges::none_of(std::span(scheduled.loops).first(*depth + 1),
                                   &ThreadBinding::is_bound, &NestLoop::binding),
          "its loop is parallel, unrolled or bound");
  require(scheduled.shared_depth <= *depth ||
              nest.stages[place - 1].loops[*depth].pipeline_depth == loop.pipeline_depth,
          "the stage before it is not pipelined alike");
  require(place + 1 < nest.stages.size() && nest.stages[place + 1].shared_depth == *depth + 1,
          "the next stage shares other loops");
  for (size_t later = place + 1; later < nest.stages.size(); ++later) {
    require(!reads(nest.stages[later].stage, scheduled.stage.buffer) ||
                nest.common_depth(place, later) == *depth + 1,
            "a reader shares other loops");
  }
}

/// Checks the reduced loops of a scan, a sort or a scatter. A scan's reader has to see every step,
/// and on a CPU no two threads or lanes may update one element.
void check_order(const Nest& nest) {
  const ScheduledStage& first = nest.stages[0];
  const Stage& stage = first.stage;
  const std::vector<NestLoop>& loops = first.loops;
  if (std::ranges::any_of(nest.stages, [](auto& s) { return s.stage.is_sort(); }) &&
      (nest.stages.size() > 1 || first.first_reduced() + 1 != std::ssize(loops) ||
       mentions_variables(extent_of(loops.back().variable)) ||
       !std::ranges::all_of(loops, &Stepping::is_plain, &NestLoop::stepping))) {
    refuse("a sort takes one whole row at a time, in its innermost loop");
  }
  if (!stage.has_own_order()) return;
  if (stage.is_scan() && nest.common_depth(0, nest.stages.size() - 1) != std::ssize(loops)) {
    refuse("a scan has to share all of its loops with its reader");
  }
  for (int depth = 0; depth < std::ssize(loops); ++depth) {
    const NestLoop& loop = loops[depth];
    if (!loop.is_reduced) continue;
    const bool is_serial = depth >= first.parallel_depth && loop.stepping.is_plain();
    const bool is_uneven =
        loop.binding.is_bound() &&
        (nest.team->is_interleaved || !prove_at_most(extent_of(loop.variable), loop.binding.count));
    if (nest.team ? is_uneven : !is_serial) refuse("loop {} has to run in order", loop.variable);
  }
}

/// Checks that no stage reads an input after another has overwritten it.
void check_overwrites(const Nest& nest) {
  for (auto writer = nest.stages.begin(); writer != nest.stages.end(); ++writer) {
    const BufferId input = nest.buffers[writer->stage.buffer].overwrites;
    for (auto later = writer + 1; input >= 0 && later != nest.stages.end(); ++later) {
      if (reads(later->stage, input))
        refuse("{} reads what {} has overwritten", nest.name_of(*later), nest.name_of(*writer));
    }
  }
}

/// The least upper bound on `axis` that can be proved. ISL has to know that a split's inner loop
/// stays below the factor. The interval alone may not show that: where the algebra proved
/// `min(factor, x)` to be `x`, the factor is gone from the extent.
int64_t last_value(const Index& axis) {
  const int64_t last = interval_of(axis).max;
  const auto is_too_low = [&](int64_t bound) { return !prove_at_most(extent_of(axis), bound); };
  const int64_t limit = std::min<int64_t>(last, INT32_MAX);
  if (limit < 1 || is_too_low(limit)) return last;
  const auto bounds = std::views::iota(1, static_cast<int>(limit));
  return std::ranges::partition_point(bounds, is_too_low) - bounds.begin();
}

class DependenceCheck {
 public:
  explicit DependenceCheck(const Nest& nest) : nest_(nest) {
    isl_options_set_on_error(context_.get(), ISL_ON_ERROR_CONTINUE);
    isl_ctx_set_max_operations(context_.get(), kMostOperations);
  }

  void run() {
    for (size_t from = 0; from < nest_.stages.size(); ++from) {
      const ScheduledStage& producer = nest_.stages[from];
      if (nest_.buffers[producer.stage.buffer].storage != Storage::Local) continue;
      const isl::map writes = access_map(producer, producer.stage.subscripts);
      if (producer.stage.combiner) {
        require_not_carried(writes.apply_range(writes.reverse()), producer.parallel_depth, producer,
                            producer);
      }
      for (size_t to = 0; to < nest_.stages.size(); ++to) {
        const ScheduledStage& reader = nest_.stages[to];
        const bool takes_fragments =
            reader.instruction != nullptr && reads(reader.stage, producer.stage.buffer);
        check_flow(writes, from, to, takes_fragments ? operand_reader(reader, producer) : reader);
      }
    }
  }

 private:
  /// `reader` is the stage at `to`, or stands for it.
  void check_flow(const isl::map& writes, size_t from, size_t to, const ScheduledStage& reader) {
    const ScheduledStage& producer = nest_.stages[from];
    for (const Expr& read : loads_of(reader.stage.value)) {
      if (read->number != producer.stage.buffer) continue;
      if (to <= from)
        refuse("{} reads {} before it is written", nest_.name_of(reader), nest_.name_of(producer));
      const isl::map dependence = writes.apply_range(access_map(reader, read->indices).reverse());
      int depth = nest_.common_depth(from, to);
      if (producer.is_running) depth = std::min(depth, producer.first_reduced());
      if (!producer.stage.is_scan()) require_not_carried(dependence, depth, producer, reader);
      for (int level = 0; level < std::ssize(producer.loops); ++level) {
        const NestLoop& loop = producer.loops[level];
        if (!loop.binding.is_bound() || loop.is_reduced) continue;
        if (producer.published ? level >= depth : stays_on_thread(dependence, level, loop, reader))
          continue;
        refuse("loop {} passes {} to {} between threads, with no shared memory or barrier",
               loop.variable, nest_.name_of(producer), nest_.name_of(reader));
      }
    }
  }

  /// Whether each thread reads only what it wrote in the producer's bound `loop`. A thread's copy
  /// of the local has room for just one iteration of that loop.
  static bool stays_on_thread(const isl::map& dependence, int level, const NestLoop& loop,
                              const ScheduledStage& reader) {
    const auto twin = std::ranges::find(reader.loops, loop.variable, &NestLoop::variable);
    return twin != reader.loops.end() && twin->binding == loop.binding &&
           prove_at_most(extent_of(loop.variable), loop.binding.count) &&
           agree(dependence, level, static_cast<int>(twin - reader.loops.begin()));
  }

  /// Whether iterations that touch one element have equal counters at these levels.
  static bool agree(const isl::map& dependence, int write_level, int read_level) {
    return dependence.is_subset(
        equated(isl::map::universe(dependence.space()), write_level, read_level));
  }

  static isl::map equated(isl::map pairs, int write_level, int read_level) {
    return isl::manage(
        isl_map_equate(pairs.release(), isl_dim_in, write_level, isl_dim_out, read_level));
  }

  /// Iterations that touch one element have to agree on each of the first `depth` loops.
  void require_not_carried(const isl::map& dependence, int depth, const ScheduledStage& producer,
                           const ScheduledStage& reader) {
    // One question settles the usual case. The others only find the loop to blame.
    isl::map alike = isl::map::universe(dependence.space());
    for (int level = 0; level < depth; ++level) alike = equated(alike, level, level);
    if (dependence.is_subset(alike)) return;
    for (int level = 0; level < depth; ++level) {
      if (agree(dependence, level, level)) continue;
      refuse("loop {} carries the dependence from {} to {}", producer.loops[level].variable,
             nest_.name_of(producer), nest_.name_of(reader));
    }
  }

  /// The map from the stage's iterations to the elements at `subscripts`. It states only numeric
  /// bounds, so it holds for all sizes.
  isl::map access_map(const ScheduledStage& scheduled, const std::vector<Index>& subscripts) {
    std::vector<std::string> iterators;
    std::vector<std::string> constraints = {"true"};
    for (const NestLoop& loop : scheduled.loops) {
      const std::string& x = iterators.emplace_back(fmt::format("x{}", iterators.size()));
      const int64_t last = last_value(loop.variable);
      constraints.push_back(last == Interval::kNoMax ? "0 <= " + x
                                                     : fmt::format("0 <= {} <= {}", x, last));
    }
    std::vector<std::string> elements;
    for (Index rest : subscripts) {
      std::string text;
      for (size_t i = 0; i < iterators.size(); ++i) {
        const Index& axis = scheduled.loops[i].variable;
        const int64_t stride = coefficient_of(rest, axis).value_or(0).constant().value_or(0);
        if (stride != 0) text += fmt::format("{} * {} + ", stride, iterators[i]);
        rest = rest - axis * stride;
      }
      if (!rest.constant())
        refuse("{} collapses loops that index a local", nest_.name_of(scheduled));
      elements.push_back(text + to_string(rest));
    }
    return isl::map(context_.get(),
                    fmt::format("{{ [{}] -> [{}] : {} }}", fmt::join(iterators, ", "),
                                fmt::join(elements, ", "), fmt::join(constraints, " and ")));
  }

  const Nest& nest_;
  std::unique_ptr<isl_ctx, void (*)(isl_ctx*)> context_{isl_ctx_alloc(), isl_ctx_free};
};

}  // namespace

void check_machine(const Nest& nest, const Target& target) {
  // The limit on how many times unrolling may repeat one stage's body in the code.
  const double most_copies = target.is_gpu() ? 1 << 16 : 1 << 11;
  constexpr int kMostLanes = 64;
  const auto require = [&](bool holds, std::string_view problem) {
    if (!holds) refuse("the schedule of kernel {} {}", nest.name, problem);
  };
  require(nest.team.has_value() == target.is_gpu(), "must run in teams on a GPU, and only there");
  require(target.is_gpu() ? nest.packings.empty() : !nest.precondition.is_aligned,
          "packs on a GPU, or aligns on a CPU");
  for (const ScheduledStage& scheduled : nest.stages) {
    const bool streams =
        std::ranges::any_of(scheduled.loops, [](auto& loop) { return !loop.streams.empty(); });
    require(!target.is_gpu() || (scheduled.prefetches.empty() && !streams), "reads ahead on a GPU");
    require(target.is_gpu() || scheduled.guard.empty(), "pads a loop on a CPU");
    for (const Expr& e : subexpressions(scheduled.stage.value)) {
      require(!e.is(Op::Dot) || !feature_for(instruction_of(e), target).empty(),
              "uses a dot instruction that the target lacks");
    }
    const MatrixInstruction* row = scheduled.instruction;
    require(row == nullptr || find_matrix_instruction(row->left, row->right, row->sum, target),
            "uses a matrix instruction that the target lacks, or may not use");
    double copies = 1;
    for (const NestLoop& loop : scheduled.loops) {
      const std::vector<int>& steps = loop.stepping.copies;
      copies *= std::accumulate(steps.begin(), steps.end(), 0.0);
      require(loop.stepping.lanes <= kMostLanes, "has a vector of more than 64 lanes");
    }
    require(copies <= most_copies, "unrolls too much");
  }
}

void check_shared_memory(const Function& function, const Target& target) {
  if (shared_bytes(function) <= target.shared_bytes) return;
  refuse("the schedule of kernel {} takes {} bytes of shared memory, and {} has {}", function.name,
         shared_bytes(function), target.name, target.shared_bytes);
}

void prove_legal(const Nest& nest) {
  try {
    for (size_t place = 0; place < nest.stages.size(); ++place) check_structure(nest, place);
    for (size_t place = 0; place < nest.stages.size(); ++place) {
      check_bindings(nest, nest.stages[place]);
      check_fragments(nest, nest.stages[place]);
      check_pipeline(nest, place);
    }
    check_order(nest);
    check_overwrites(nest);
    check_online(nest);
    check_spread(nest);
    check_idle_blocks(nest);
    DependenceCheck(nest).run();
  } catch (const Error& error) {
    refuse("illegal schedule for kernel {}: {}", nest.name, error.what());
  } catch (const isl::exception& error) {
    refuse("the schedule of kernel {} could not be proved legal: {}", nest.name, error.what());
  }
}

}  // namespace braze
