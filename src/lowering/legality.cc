// Parameters are only read or only written, so all dependences pass through locals. A local lives
// for one iteration of the loops that its producer and readers share; those loops must therefore
// carry none of its dependences. On a GPU, a local outside shared memory must also be read by the
// thread that wrote it. ISL decides both from the subscripts, which are affine.

#include "lowering/legality.h"

#include <fmt/format.h>
#include <isl/cpp.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <ranges>

#include "ir/diagnostics.h"
#include "lowering/online.h"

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
  std::vector<NestLoop> bound = scheduled.loops;
  std::erase_if(bound, [](const NestLoop& loop) { return !loop.binding.is_bound(); });
  std::ranges::sort(bound, {}, [](const NestLoop& loop) { return loop.binding.stride; });
  int members = 1;
  for (const NestLoop& loop : bound) {
    require(loop.binding.stride == members && loop.stepping.lanes == 1,
            "binds loops that overlap, or a vector");
    require(loop.is_reduced == bound[0].is_reduced, "binds both reduced loops and others");
    members *= loop.binding.count;
  }
  require(bound.empty() || members == team.size, "binds other than the whole team");
  require(
      bound.empty() || !bound[0].is_reduced || scheduled.loops[scheduled.parallel_depth].is_reduced,
      "is reduced by the team within another loop");
  require(!scheduled.padding || (nest.team && team.per_block == 1),
          "is published, but its team has no block of its own");
  for (const NestLoop& loop : scheduled.loops) {
    require(!nest.team || loop.stepping.lanes == 1 ||
                (&loop == &scheduled.loops.back() &&
                 prove_at_most(extent_of(loop.variable), loop.stepping.lanes)),
            "has a vector loop that is not innermost, or is longer than its lanes");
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
        require_not_carried(writes, writes, producer.parallel_depth, producer, producer);
      }
      for (size_t to = 0; to < nest_.stages.size(); ++to) check_flow(writes, from, to);
    }
  }

 private:
  void check_flow(const isl::map& writes, size_t from, size_t to) {
    const ScheduledStage& producer = nest_.stages[from];
    const ScheduledStage& reader = nest_.stages[to];
    for (const Expr& read : loads_of(reader.stage.value)) {
      if (read->number != producer.stage.buffer) continue;
      if (to <= from)
        refuse("{} reads {} before it is written", nest_.name_of(reader), nest_.name_of(producer));
      const isl::map reads = access_map(reader, read->indices);
      int depth = nest_.common_depth(from, to);
      if (producer.is_running) depth = std::min(depth, producer.first_reduced());
      if (!producer.stage.is_scan()) require_not_carried(writes, reads, depth, producer, reader);
      for (int level = 0; level < std::ssize(producer.loops); ++level) {
        const NestLoop& loop = producer.loops[level];
        if (!loop.binding.is_bound() || loop.is_reduced) continue;
        if (producer.padding ? level >= depth : stays_on_thread(writes, reads, level, loop, reader))
          continue;
        refuse("loop {} passes {} to {} between threads, with no shared memory or barrier",
               loop.variable, nest_.name_of(producer), nest_.name_of(reader));
      }
    }
  }

  /// Whether each thread reads only what it wrote in the producer's bound `loop`. A thread's copy
  /// of the local has room for just one iteration of that loop.
  static bool stays_on_thread(const isl::map& writes, const isl::map& reads, int level,
                              const NestLoop& loop, const ScheduledStage& reader) {
    const auto twin = std::ranges::find(reader.loops, loop.variable, &NestLoop::variable);
    return twin != reader.loops.end() && twin->binding == loop.binding &&
           prove_at_most(extent_of(loop.variable), loop.binding.count) &&
           agree(writes, level, reads, static_cast<int>(twin - reader.loops.begin()));
  }

  /// Whether iterations that touch one element have equal counters at these levels.
  static bool agree(const isl::map& writes, int write_level, const isl::map& reads,
                    int read_level) {
    const isl::map dependence = writes.apply_range(reads.reverse());
    return dependence.is_subset(
        isl::manage(isl_map_equate(isl_map_universe(dependence.space().release()), isl_dim_in,
                                   write_level, isl_dim_out, read_level)));
  }

  /// Iterations that touch one element have to agree on each of the first `depth` loops.
  void require_not_carried(const isl::map& writes, const isl::map& reads, int depth,
                           const ScheduledStage& producer, const ScheduledStage& reader) {
    for (int level = 0; level < depth; ++level) {
      if (agree(writes, level, reads, level)) continue;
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
    require(!target.is_gpu() || scheduled.prefetches.empty(), "reads ahead on a GPU");
    double copies = 1;
    for (const NestLoop& loop : scheduled.loops) {
      const std::vector<int>& steps = loop.stepping.copies;
      copies *= std::accumulate(steps.begin(), steps.end(), 0.0);
      require(loop.stepping.lanes <= kMostLanes, "has a vector of more than 64 lanes");
    }
    require(copies <= most_copies, "unrolls too much");
  }
}

void prove_legal(const Nest& nest) {
  try {
    for (size_t place = 0; place < nest.stages.size(); ++place) check_structure(nest, place);
    for (const ScheduledStage& scheduled : nest.stages) check_bindings(nest, scheduled);
    check_order(nest);
    check_online(nest);
    DependenceCheck(nest).run();
  } catch (const Error& error) {
    refuse("illegal schedule for kernel {}: {}", nest.name, error.what());
  } catch (const isl::exception& error) {
    refuse("the schedule of kernel {} could not be proved legal: {}", nest.name, error.what());
  }
}

}  // namespace braze
