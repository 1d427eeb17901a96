#pragma once

#include <memory>

#include <span>
#include <vector>

#include "braze/executable.h"

namespace braze::tuning {

/// The buffers on which executables with the same ports are timed, in host or card memory. Where
/// they lie decides what collides in the caches, so each track has its own, at random offsets.
class Track {
 public:
  /// Copies the tensors, and borrows their names.
  Track(const NamedTensors& inputs, const Executable::Outputs& outputs, bool is_gpu);

  /// The mean seconds of one run, when each of `executables` in turn runs `laps` times.
  [[nodiscard]] double time(std::span<const Executable> executables, int64_t laps) const;

 private:
  braze_tensor place(const std::string& name, const Tensor& tensor);

  bool is_gpu_;
  std::vector<braze_tensor> in_;
  std::vector<braze_tensor> out_;
  std::vector<Tensor> host_memory_;
  std::vector<std::shared_ptr<void>> card_memory_;
};

}  // namespace braze::tuning
