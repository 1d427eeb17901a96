#pragma once

#include <vector>

#include "braze/executable.h"
#include "tuning/messages.h"

namespace braze::tuning {

/// An excerpt with its default schedules, random operands and results, for candidates to meet.
class Contest {
 public:
  /// Uses only what all of one task's jobs have in common.
  Contest(const Job& job, const Target& target);

  /// Proves, compiles and checks the job's candidate, and then adds the times of both to `answer`.
  /// Throws Error if the candidate is illegal or gives other values.
  void hold(const Job& job, Answer& answer) const;

 private:
  [[nodiscard]] Tensor compile(const Job& job, bool is_candidate) const;
  /// So many copies that their constants are no more cached than in the model.
  [[nodiscard]] std::vector<Executable> load(const Tensor& artifact) const;
  void check_values(const Executable& candidate) const;

  Target target_;
  /// With the elements of the constants.
  std::vector<Slot> tensors_;
  int64_t copies_ = 1;
  NamedTensors inputs_;
  std::vector<Executable> usual_;
  Executable::Outputs expected_;
};

}  // namespace braze::tuning
