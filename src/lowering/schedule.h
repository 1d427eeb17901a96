#pragma once

// Applying a schedule's steps to a kernel, which gives each stage its loops.

#include <string>
#include <vector>

#include "ir/loops/loops.h"
#include "lowering/steps.h"

namespace braze {

struct NestLoop {
  Index variable;
  bool is_reduced = false;
  Stepping stepping = {};
  bool subtotals = false;
  ThreadBinding binding = {};
  /// An iteration is skipped where this index is at least 0, since it would have no effect.
  std::optional<Index> idle = {};
  /// With more than 1, the stage runs ahead of its readers in this loop.
  int pipeline_depth = 1;
  /// The buffers that the loop prefetches, each with its distance in iterations.
  std::vector<std::pair<BufferId, int>> streams = {};
};

/// A stage in terms of its loops' variables.
struct ScheduledStage {
  Stage stage;
  std::vector<NestLoop> loops;
  int shared_depth = 0;
  int parallel_depth = 0;
  /// Set if the result is in shared memory.
  std::optional<Publish> published = {};
  /// For an online maximum: readers within its reduced loops see the maximum so far.
  bool is_running = false;
  /// For an online maximum: the weight of a score, which gives the form of `rescaling`.
  Expr weight = {};
  /// For an online sum: the running maximum that its terms are relative to.
  std::optional<BufferId> relative_to = {};
  /// For a test of idle blocks: the rest of the block at this depth runs only if it gives 1.
  std::optional<int> tests_at = {};
  std::vector<Prefetch> prefetches = {};
  /// The stage stores to a parameter only where this holds.
  Guard guard = {};
  /// What `Tensorize` or `LoadFragments` put in place of the innermost loops.
  const MatrixInstruction* instruction = nullptr;
  bool loads_fragments = false;

  /// The depth of the outermost reduced loop, or else the number of loops.
  [[nodiscard]] int first_reduced() const;
  /// The threads that share out the stage's reduction. They are not bound if there are none.
  [[nodiscard]] ThreadBinding folding_threads() const;
  /// The depth of the loop that the stage runs ahead in, if there is one.
  [[nodiscard]] std::optional<int> pipelined_loop() const;
  /// How many loops lie around `level`. Throws Error if the stage has no such loop.
  [[nodiscard]] int depth_of(const LoopLevel& level) const;
  /// The level that has `depth` loops around it.
  [[nodiscard]] LoopLevel level_at(int depth) const;
};

/// A kernel part of the way through a schedule.
struct Nest {
  std::string name;
  std::vector<Buffer> buffers;
  std::vector<ScheduledStage> stages;
  std::vector<Packing> packings;
  std::optional<Team> team = {};
  /// What the steps have assumed.
  Precondition precondition = {};
  std::optional<Spread> spread = {};

  [[nodiscard]] const std::string& name_of(const ScheduledStage& scheduled) const {
    return buffers[scheduled.stage.buffer].name;
  }
  /// How many loops enclose both stages, where `first` is not after `second`.
  [[nodiscard]] int common_depth(size_t first, size_t second) const;
};

/// One stage after another, each with its own loops.
Nest unscheduled(const Kernel& kernel);
/// Throws Error for a step that does not fit its stage. `prove_legal` checks the finished nest.
void apply_step(const Step& step, Nest& nest);
Nest replay(const Kernel& kernel, const Schedule& schedule);

/// Whether `Keep` accepts `value`. A checked divisor has to stay with its division: a masked lane
/// would load 0 from the kept local, and divide by it.
inline bool can_keep(const Expr& value) { return value->kind != ExprKind::SafeDivisor; }

/// The name of the loop that `step` makes.
std::string collapsed_name(const Collapse& step);

/// The layout that `Pack` would give the constant that `load` reads, or nothing if it cannot be
/// packed.
std::optional<Packing> find_packing(const Nest& nest, const ScheduledStage& scheduled,
                                    const Expr& load);

}  // namespace braze
