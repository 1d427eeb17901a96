#pragma once

// What the C API does on CUDA. Each function enters the card's context for itself.

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>

#include "braze/runtime.h"
#include "runtime/artifact/loaded_artifact.h"
#include "runtime/execution/binding.h"

namespace braze::runtime::cuda {

class Resident;

/// Runs a model on any card. Until the first run it needs no driver.
class Executor {
 public:
  explicit Executor(const LoadedArtifact& artifact);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  /// Waits for each card that has run the model.
  ~Executor();

  void run(const Binding& binding, const braze_cuda_queue& queue);
  /// On card 0, for tensors in host memory.
  void run_with_copies(const Binding& binding);
  void synchronize(const braze_cuda_queue& queue);

 private:
  Resident* find(int card);
  Resident& load(int card);

  const LoadedArtifact& artifact_;
  std::mutex mutex_;
  std::map<int, std::unique_ptr<Resident>> residents_;
};

void* allocate_on(const braze_cuda_queue& queue, size_t bytes);
void free_on(const braze_cuda_queue& queue, void* data);

}  // namespace braze::runtime::cuda
