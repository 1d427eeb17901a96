#pragma once

#include <span>
#include <vector>

#include "braze/executable.h"
#include "runtime/execution/run.h"

namespace braze::tuning {

/// Every run draws the same random numbers, so that its outputs have the same shapes.
inline constexpr braze_run_options kRepeatably = {BRAZE_RUN_REPEATABLY, nullptr, nullptr};

/// Runs a CPU executable through the runtime's internals, because the C API cannot report each
/// launch.
class ObservedModel {
 public:
  /// Borrows `bytes`.
  explicit ObservedModel(std::span<const std::byte> bytes)
      : artifact_(runtime::ArtifactBytes::borrow(bytes)) {}

  void run(std::span<const braze_tensor> inputs, std::span<const braze_tensor> outputs,
           const braze_run_options& options, runtime::LaunchObserver* observer) {
    binding_.bind_shapes(inputs);
    binding_.bind_buffers(outputs, options);
    runtime::run(artifact_, binding_, *runtime::Workspace::borrow(), observer);
  }

  [[nodiscard]] std::vector<int64_t> symbols() {
    const std::span<const int64_t> values = binding_.symbols();
    return {values.begin(), values.end()};
  }

 private:
  runtime::LoadedArtifact artifact_;
  runtime::Signature signature_{artifact_.descriptor()};
  runtime::TensorBinding binding_{signature_};
};

std::vector<braze_tensor> views_of(const auto& tensors) {
  std::vector<braze_tensor> views;
  views.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) views.push_back(Executable::view(name, tensor));
  return views;
}

}  // namespace braze::tuning
