#pragma once

// Implements the C API's CUDA calls. Each function enters the card's context itself.

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>

#include "braze/runtime.h"
#include "runtime/artifact/loaded_artifact.h"
#include "runtime/execution/tensor_binding.h"

namespace braze::runtime::cuda {

class ResidentModel;

/// Whether a run that could meet a bad index or divisor waits for its stream, and reports that.
enum class Faults : bool { Deferred, Awaited };

/// Runs a model on any card. Until the first run it needs no driver.
class Executor {
 public:
  explicit Executor(const LoadedArtifact& artifact);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  /// Waits for the runs that are still queued.
  ~Executor();

  void run(TensorBinding& binding, const braze_cuda_queue& queue, Faults faults);
  /// Runs on card 0 with tensors in host memory, which it copies in and out.
  void run_with_copies(TensorBinding& binding);
  void synchronize(const braze_cuda_queue& queue);

 private:
  ResidentModel* find(int card);
  ResidentModel& load(int card);

  const LoadedArtifact& artifact_;
  std::mutex mutex_;
  std::map<int, std::unique_ptr<ResidentModel>> residents_;
};

void* allocate_on(const braze_cuda_queue& queue, size_t bytes);
void free_on(const braze_cuda_queue& queue, void* data);

}  // namespace braze::runtime::cuda
