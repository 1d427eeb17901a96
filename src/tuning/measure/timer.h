#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "tuning/measure/observed_model.h"

namespace braze::tuning {

/// Where one run's time goes, by each launch's position in the program.
struct Profile {
  /// A link of a chain counts the time of an average thread.
  std::vector<double> seconds;
  /// For the last link of a chain: the rest of the chain's time, in which some thread was idle.
  std::vector<double> idle_seconds;
  /// How often the run made the launch.
  std::vector<int64_t> counts;
};

/// Times executables that have the same ports, on buffers that it owns in host or GPU memory.
/// Addresses decide which accesses conflict in the caches, so each timer puts its host buffers at
/// new random offsets.
class Timer {
 public:
  /// Copies the tensors, and borrows their names. The inputs `of_sizes` stay in host memory, where
  /// a run reads them.
  Timer(const NamedTensors& inputs, const Executable::Outputs& outputs, bool is_gpu,
        const std::set<std::string>& of_sizes);

  /// The median seconds of a run, over a few milliseconds of them.
  [[nodiscard]] double time(const Executable& executable) const;
  /// The least time of each of a CPU's `launches`, over a few milliseconds of runs.
  [[nodiscard]] Profile profile(ObservedModel& model, size_t launches) const;

 private:
  braze_tensor place(const std::string& name, const Tensor& tensor, bool is_on_card);

  bool is_gpu_;
  std::vector<braze_tensor> in_;
  std::vector<braze_tensor> out_;
  std::vector<Tensor> host_memory_;
  std::vector<std::shared_ptr<void>> card_memory_;
};

}  // namespace braze::tuning
