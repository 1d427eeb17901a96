#pragma once

// Checks and times a candidate against the default. This runs in a worker process.

#include <vector>

#include "braze/executable.h"
#include "tuning/protocol/messages.h"

namespace braze::tuning {

/// Holds what all candidates for one subprogram are compared with: its default code, random
/// operands, and the default's results on them.
class Measurer {
 public:
  /// Ignores the request's `settings` and `is_confirmation`, so one measurer serves all the
  /// requests of a KernelTuner.
  Measurer(const MeasureRequest& request, const Target& target);

  /// Proves, compiles and checks the request's candidate, and then adds its times and the default's
  /// to `answer`. Throws Error if the candidate is illegal or gives other values.
  void measure(const MeasureRequest& request, Answer& answer) const;

 private:
  [[nodiscard]] Tensor compile(const MeasureRequest& request, bool is_candidate) const;
  /// Loads `copies_` copies. Running them in turn evicts each one's constants from the caches, as
  /// the rest of the model would.
  [[nodiscard]] std::vector<Executable> load(const Tensor& artifact) const;
  void check_values(const Executable& candidate) const;

  Target target_;
  /// The subprogram's tensors, with random elements filled in for the constants.
  std::vector<Slot> tensors_;
  int64_t copies_ = 1;
  NamedTensors inputs_;
  std::vector<Executable> usual_;
  Executable::Outputs expected_;
};

}  // namespace braze::tuning
