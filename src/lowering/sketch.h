#pragma once

// A sketch writes the schedule for one kind of kernel, applying each step as it goes.

#include <string>
#include <vector>

#include "lowering/variants.h"
#include "target/cost.h"

namespace braze {

/// The names of stages that get the same loops.
using Stages = std::vector<std::string>;

class Sketch {
 public:
  Sketch(const Kernel& kernel, const Target& target, Settings settings = {});

  [[nodiscard]] const Kernel& kernel() const { return kernel_; }
  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] const Nest& nest() const { return nest_; }
  /// Lanes in a vector of the kernel's main type.
  [[nodiscard]] int lanes() const { return lanes_; }
  [[nodiscard]] Stages all_stages() const;
  [[nodiscard]] const Statement& statement(const std::string& stage) const;
  [[nodiscard]] bool has_loop(const std::string& stage, const std::string& loop) const;

  /// The value of a knob: its setting if it has one, and otherwise `usual`.
  int choose(const std::string& name, int64_t usual, std::vector<int64_t> choices);

  void add(const Stages& stages, const decltype(Step::action)& action);

  /// The stages, in runs that can share all of their loops.
  [[nodiscard]] std::vector<Stages> sweeps() const;
  [[nodiscard]] Sweep describe(const Stages& sweep) const;
  /// The variables of the sweep's loops from `depth` on.
  [[nodiscard]] Axes loops_from(const Stages& sweep, int depth) const;
  /// Makes the first `tasks` loops parallel, and all the loops within each sweep one. The sweeps
  /// have the next `shared` loops in common too.
  void join(const std::vector<Stages>& sweeps, int tasks, int shared = 0);

  /// Makes the first `tasks` loops parallel. Each stage shares with the one before it all the
  /// outer loops that they have alike, but no more than `most`.
  void share_alike(int tasks, int most);

  /// Splits `axis`, unless it is surely no longer than `size`. Returns the inner loop's name, and
  /// adds the outer one's, if there is one, to `outer`.
  std::string block(const Stages& stages, const Index& axis, int64_t size,
                    std::vector<std::string>* outer = nullptr);

  /// Returns the name of the new stage.
  std::string keep(const std::string& stage, const Expr& value, const std::string& before,
                   int depth);

  /// Packs those constants in `value`, a part of the stage, that can be and that `is_wanted`.
  /// Returns their names.
  std::vector<std::string> pack(const std::string& stage, const Expr& value,
                                const std::function<bool(const Expr&)>& is_wanted);

  /// Throws if a setting was for no knob.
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

/// Steps of `copies`, and then single ones.
inline Tiling unrolled(int copies, int lanes = 1) {
  return {lanes, copies > 1 ? std::vector{copies, 1} : std::vector{1}};
}

/// The kernel's names for its axes are in order of stride.
Axes in_memory_order(Axes axes);

/// The outer axis along which the kernel's last stage stores neighbouring elements.
std::optional<Index> contiguous_outer_axis(const Kernel& kernel);

/// An axis along which `access` is an exact, contiguous load, when it is not along `vector_axis`.
std::optional<Index> transposed_axis(const Access& access, const Axes& axes,
                                     const Index& vector_axis);

/// What a whole sweep has in common gets a stage ahead of it. Only the outer loops may be shared
/// yet.
void hoist_invariants(Sketch& sketch);

/// What costs more than `least_cost`, and an earlier sweep computed at the same point, is saved
/// there. The sweeps share their first `depth` loops.
void keep_between_sweeps(Sketch& sketch, int depth, int least_cost);

}  // namespace braze
