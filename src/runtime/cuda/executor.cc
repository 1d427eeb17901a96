#include "runtime/cuda/executor.h"

#include <tuple>
#include <utility>

#include "runtime/cuda/context.h"
#include "runtime/cuda/resident_model.h"
#include "runtime/cuda/resources.h"
#include "runtime/failure.h"

namespace braze::runtime::cuda {
namespace {

Stream stream_of(const braze_cuda_queue& queue) { return static_cast<Stream>(queue.stream); }

void unload(int card, std::unique_ptr<ResidentModel> resident) {
  try {
    const ContextScope scope(card);
    // This may run in the middle of anyone's capture, so it waits only for the model's own runs.
    const BesideCaptures beside;
    resident->wait_for_runs();
    resident.reset();
    return_free_memory();
  } catch (const Failure&) {
    // The context is gone or broken, and the model's memory with it.
    std::ignore = resident.release();
  }
}

}  // namespace

Executor::Executor(const LoadedArtifact& artifact) : artifact_(artifact) {}

Executor::~Executor() {
  for (auto& [card, resident] : residents_) unload(card, std::move(resident));
}

void Executor::run(TensorBinding& binding, const braze_cuda_queue& queue, Faults faults) {
  const ContextScope scope(queue.device);
  ResidentModel* resident = find(queue.device);
  if (resident == nullptr) {
    if (is_capturing(stream_of(queue))) {
      fail(BRAZE_BAD_ARGUMENT, "the stream is being captured, and the model is not yet on card ",
           queue.device, ": run it once before the capture");
    }
    resident = &load(queue.device);
  }
  resident->run(binding, stream_of(queue), queue.use_graphs != 0, faults);
}

void Executor::run_with_copies(TensorBinding& binding) {
  const ContextScope scope(0);
  load(0).run_with_copies(binding);
}

void Executor::synchronize(const braze_cuda_queue& queue) {
  const ContextScope scope(queue.device);
  // Wait here, with no lock held, so that other threads can go on queueing runs.
  driver().synchronize_stream(stream_of(queue));
  if (ResidentModel* resident = find(queue.device)) resident->check_faults(stream_of(queue));
}

ResidentModel* Executor::find(int card) {
  const std::scoped_lock lock(mutex_);
  const auto found = residents_.find(card);
  return found == residents_.end() ? nullptr : found->second.get();
}

ResidentModel& Executor::load(int card) {
  const std::scoped_lock lock(mutex_);
  if (!residents_.contains(card)) {
    residents_.emplace(card, std::make_unique<ResidentModel>(artifact_, card));
  }
  return *residents_.at(card);
}

void* allocate_on(const braze_cuda_queue& queue, size_t bytes) {
  const ContextScope scope(queue.device);
  return allocate(bytes, stream_of(queue));
}

void free_on(const braze_cuda_queue& queue, void* data) {
  if (data == nullptr) return;
  const ContextScope scope(queue.device);
  driver().free(static_cast<Address>(data), stream_of(queue));
}

}  // namespace braze::runtime::cuda
