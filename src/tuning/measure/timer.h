#pragma once

#include <memory>
#include <span>
#include <vector>

#include "braze/executable.h"

namespace braze::tuning {

/// Times executables that have the same ports, on buffers that it owns in host or GPU memory.
/// Addresses decide which accesses conflict in the caches, so each timer puts its host buffers at
/// new random offsets.
class Timer {
 public:
  /// Copies the tensors, and borrows their names. The input `of_sizes` stays in host memory, where
  /// a run reads it.
  Timer(const NamedTensors& inputs, const Executable::Outputs& outputs, bool is_gpu,
        std::string_view of_sizes);

  /// Runs through `executables` `repeats` times, and returns the mean seconds of one run.
  [[nodiscard]] double time(std::span<const Executable> executables, int64_t repeats) const;

 private:
  braze_tensor place(const std::string& name, const Tensor& tensor, bool is_on_card);

  bool is_gpu_;
  std::vector<braze_tensor> in_;
  std::vector<braze_tensor> out_;
  std::vector<Tensor> host_memory_;
  std::vector<std::shared_ptr<void>> card_memory_;
};

}  // namespace braze::tuning
