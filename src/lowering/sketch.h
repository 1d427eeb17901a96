#pragma once

// A sketch writes the schedule for one kind of kernel, applying each step as it goes.

#include <string>
#include <vector>

#include "ir/target.h"
#include "lowering/schedule.h"

namespace braze {

/// The names of stages that get the same loops.
using Stages = std::vector<std::string>;

class Sketch {
 public:
  Sketch(const Kernel& kernel, const Target& target);

  [[nodiscard]] const Kernel& kernel() const { return kernel_; }
  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] const Nest& nest() const { return nest_; }
  /// Lanes in a vector of the kernel's main type.
  [[nodiscard]] int lanes() const { return lanes_; }
  [[nodiscard]] Stages all_stages() const;
  [[nodiscard]] const Statement& statement(const std::string& stage) const;

  void add(const Stages& stages, const decltype(Step::action)& action);

  /// Splits `axis`, unless it is surely no longer than `size`. Returns the inner loop's name, and
  /// adds the outer one's, if there is one, to `outer`.
  std::string block(const Stages& stages, const Index& axis, int64_t size,
                    std::vector<std::string>* outer = nullptr);

  /// Returns the name of the new stage.
  std::string keep(const std::string& stage, const Expr& value, const std::string& before,
                   int depth);

  Schedule finish() && { return std::move(steps_); }

 private:
  const Kernel& kernel_;
  const Target& target_;
  Nest nest_;
  Schedule steps_;
  int lanes_;
};

/// A register-tiled matrix product and its epilogue. Does nothing, and returns false, if the kernel
/// is not one.
bool sketch_contraction(Sketch& sketch);

/// Any kernel: rows, columns, transposes and pointwise work.
void sketch_sweeps(Sketch& sketch);

/// Gives stages to the values that are cheaper to read again than to compute again. Returns the
/// stages in runs that can share all of their loops.
std::vector<Stages> keep_values(Sketch& sketch);

}  // namespace braze
