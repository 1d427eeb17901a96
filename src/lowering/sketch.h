#pragma once

// A sketch writes the schedule for one kind of kernel, applying each step as it goes.

#include <string>
#include <vector>

#include "ir/kernel/estimate.h"
#include "ir/kernel/memory_access.h"
#include "lowering/variants.h"
#include "target/vector_plan.h"

namespace braze {

/// The names of stages that get the same loops.
using StageNames = std::vector<std::string>;

class Sketch {
 public:
  Sketch(const Kernel& kernel, const Target& target, Settings settings = {});

  [[nodiscard]] const Kernel& kernel() const { return kernel_; }
  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] const Nest& nest() const { return nest_; }
  /// Lanes in a vector of the kernel's main type.
  [[nodiscard]] int lanes() const { return lanes_; }
  [[nodiscard]] StageNames all_stages() const;
  [[nodiscard]] const ScheduledStage& scheduled(const std::string& stage) const;
  [[nodiscard]] Index loop_named(const std::string& stage, const std::string& loop) const;
  [[nodiscard]] bool has_loop(const std::string& stage, const std::string& loop) const;

  /// The value of a knob: its setting if it has one, and otherwise `usual`.
  int choose(const std::string& name, int64_t usual, std::vector<int64_t> choices);

  void add(const StageNames& stages, const Action& action);

  /// The stages, in runs that can share all of their loops.
  [[nodiscard]] std::vector<StageNames> sweeps() const;
  [[nodiscard]] Sweep describe(const StageNames& sweep) const;
  [[nodiscard]] std::vector<Sweep> describe_all() const;

  /// The level inside the stage's leading loops over the kernel's outer axes. It stops short of any
  /// loop that is named in `excluded`.
  [[nodiscard]] LoopLevel outer_level(const std::string& stage,
                                      const std::vector<std::string>& excluded = {}) const;
  [[nodiscard]] LoopLevel innermost_level(const std::string& stage) const;
  /// The variables of the sweep's loops that lie within `level`.
  [[nodiscard]] Axes loops_within(const StageNames& sweep, const LoopLevel& level = {}) const;
  /// The variables of the sweep's loops that lie within its `outer_level`.
  [[nodiscard]] Axes inner_loops(const StageNames& sweep) const {
    return loops_within(sweep, outer_level(sweep[0]));
  }

  /// Makes the loops down to `tasks` parallel. The stages of a sweep share all of their loops, and
  /// the sweeps share those down to `shared`, which is `tasks` by default.
  void join(const std::vector<StageNames>& sweeps, const LoopLevel& tasks,
            const std::optional<LoopLevel>& shared = {});

  /// Makes the loops down to `tasks` parallel. Each stage then shares with the stage before it the
  /// leading loops that both have with equal stepping. The sharing goes no deeper than the level
  /// `deepest` of the kernel's first stage.
  void share_alike(const LoopLevel& tasks, const LoopLevel& deepest);

  /// Splits `axis`, unless it is surely no longer than `size`. Returns the inner loop's name, and
  /// adds the outer one's, if there is one, to `outer`.
  std::string block(const StageNames& stages, const Index& axis, int64_t size,
                    std::vector<std::string>* outer = nullptr);

  /// Adds a `Keep` of `value`, a subexpression of `stage`. Returns the name of the new stage.
  std::string keep(const std::string& stage, const Expr& value, const std::string& before,
                   const LoopLevel& level);

  /// Whether `e` already reads a local, as it does once another product has kept the same operand.
  [[nodiscard]] bool is_kept(const Expr& e) const {
    return e->kind == ExprKind::Load && nest_.buffers[e->number].storage == Storage::Local;
  }

  /// Packs each constant that `value`, a subexpression of `stage`, loads, if it can be packed and
  /// its load `is_wanted`. Returns the names of the packed buffers.
  std::vector<std::string> pack(const std::string& stage, const Expr& value,
                                const std::function<bool(const Expr&)>& is_wanted);

  /// Packs the constants that `stage` would otherwise gather along `vector_loop`.
  void pack_strided(const std::string& stage, const std::string& vector_loop);

  /// Adds a `Stream`, about `bytes` ahead, for each parameter that `value`, a subexpression of
  /// `stage`, walks along `loop`.
  void stream(const std::string& stage, const Expr& value, const std::string& loop, int64_t bytes);

  /// Throws Error if a setting names a knob that the sketch never asked for.
  Variant finish(std::string suffix) &&;

 private:
  const Kernel& kernel_;
  const Target& target_;
  Settings settings_;
  std::vector<Knob> knobs_;
  Nest nest_;
  Schedule steps_;
  int lanes_;
};

/// For `Unroll` and `Vectorize`: steps of `copies` while they fit, and then single ones.
inline std::vector<int> unrolled(int copies) {
  return copies > 1 ? std::vector{copies, 1} : std::vector{1};
}

/// Sorts `axes` from long strides to short. It goes by their names, since fusion numbers a kernel's
/// outer axes, and then its inner ones, in that order.
Axes in_memory_order(Axes axes);

/// Sorts `axes` from long strides in `offset` to short. Equal ones keep their order.
void sort_by_falling_stride(Axes& axes, const Index& offset);

/// The outer axis along which the kernel's last stage stores neighbouring elements.
std::optional<Index> contiguous_outer_axis(const Kernel& kernel);

/// If `access` is an exact load that is strided along `vector_axis`, the one of `axes` along which
/// it is contiguous.
std::optional<Index> transposed_axis(const Access& access, const Axes& axes,
                                     const Index& vector_axis);

/// Moves each value that is invariant in a sweep's inner loops to a stage ahead of the sweep. Call
/// it before any inner loops are shared.
void hoist_invariants(Sketch& sketch);

/// Where a sweep recomputes a value that an earlier sweep computed at the same point, keeps the
/// value in a local instead, if it costs more than `least_cost` instructions.
void keep_between_sweeps(Sketch& sketch, int least_cost);

}  // namespace braze
