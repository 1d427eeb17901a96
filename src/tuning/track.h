#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "braze/executable.h"

namespace braze::tuning {

/// The buffers on which executables with the same ports are timed, in host or card memory.
class Track {
 public:
  Track(NamedTensors inputs, Executable::Outputs outputs, bool is_gpu);

  /// The mean seconds of one run, when each of `executables` in turn runs `laps` times.
  [[nodiscard]] double time(std::span<const Executable> executables, int64_t laps) const;

 private:
  void move_to_card(braze_tensor& tensor);

  NamedTensors inputs_;
  Executable::Outputs outputs_;
  bool is_gpu_;
  std::vector<braze_tensor> in_;
  std::vector<braze_tensor> out_;
  std::vector<std::shared_ptr<void>> card_memory_;
};

}  // namespace braze::tuning
