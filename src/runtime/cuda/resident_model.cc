#include "runtime/cuda/resident_model.h"

#include "runtime/failure.h"

namespace braze::runtime::cuda {
namespace {

/// Refuses pointers that the card cannot reach, such as those from `malloc`. A kernel that followed
/// one would break the context for the whole process.
void refuse_unreachable_tensors(TensorBinding& binding) {
  for (size_t port = 0; port < binding.port_count(); ++port) {
    if (binding.measured_bytes(port) == 0 || binding.descriptor().ports[port].element_symbols)
      continue;
    auto* const data = static_cast<Address>(binding.buffers()[port]);
    Address seen_by_kernels = nullptr;
    const Result result = driver().get_pointer_attribute.attempt(
        static_cast<void*>(&seen_by_kernels), kPointerAttributeDevicePointer, data);
    if (result != Result::InvalidValue) driver().get_pointer_attribute.check(result);
    if (seen_by_kernels != data) {
      fail(BRAZE_BAD_ARGUMENT, binding.label(port), ": its data is not in the card's memory");
    }
  }
}

}  // namespace

ResidentModel::ResidentModel(const LoadedArtifact& artifact, int card)
    : own_stream_(create_stream()),
      assets_{artifact.descriptor(), LoadedKernels(*artifact.descriptor().cuda, card)},
      host_runner_(assets_),
      capture_runner_(assets_) {
  Stream stream = own_stream_.get();
  try {
    capture_runner_.prepare(stream);
    if (const auto weights = artifact.weights(); !weights.empty()) {
      driver().upload(assets_.weights.reserve(weights.size(), stream), weights.data(),
                      weights.size(), stream);
    }
    driver().synchronize_stream(stream);
  } catch (const Failure&) {
    // Unwinding is about to free memory that the queued work uses.
    driver().synchronize_stream.attempt(stream);
    throw;
  }
}

void ResidentModel::run(TensorBinding& binding, Stream stream, bool use_graphs, Faults faults) {
  if (is_capturing(stream)) {
    // The tensors go unchecked, because a graph's own memory does not exist until it runs.
    was_captured_ = true;
    capture_runner_.add_to_capture(binding, stream);
    return;
  }
  refuse_unreachable_tensors(binding);
  runner_for(stream).run(binding, stream, use_graphs, faults);
  if (faults == Faults::Awaited && assets_.can_fault && was_captured_)
    capture_runner_.check_faults(stream);
}

void ResidentModel::run_with_copies(TensorBinding& binding) {
  host_runner_.run_with_copies(binding, own_stream_.get());
}

void ResidentModel::check_faults(Stream stream) {
  runner_for(stream).check_faults(stream);
  if (was_captured_) capture_runner_.check_faults(stream);
}

void ResidentModel::wait_for_runs() {
  const std::scoped_lock lock(mutex_);
  for (auto& [id, runner] : runners_) runner.wait_for_runs();
  capture_runner_.wait_for_runs();
  for (const Owned<Stream>* stream : {&own_stream_, &freeing_stream_}) {
    if (*stream) driver().synchronize_stream(stream->get());
  }
}

StreamRunner& ResidentModel::runner_for(Stream stream) {
  unsigned long long id = 0;
  driver().get_stream_id(stream, &id);
  const std::scoped_lock lock(mutex_);
  if (!runners_.contains(id)) {
    make_room_for_a_runner();
    runners_.try_emplace(id, assets_, StreamArena::of_stream(id));
  }
  StreamRunner& runner = runners_.at(id);
  std::erase(recent_, &runner);
  recent_.push_back(&runner);
  return runner;
}

// CUDA does not report that a stream was destroyed. But a program that keeps destroying streams
// keeps making new ones, so each new stream frees the memory of the least recently used. A program
// that cycles through a fixed set of streams, however large, gets here only once for each.
void ResidentModel::make_room_for_a_runner() {
  constexpr size_t kRunnersKept = 8;
  while (recent_.size() >= kRunnersKept) {
    if (!freeing_stream_) freeing_stream_ = create_stream();
    recent_.front()->give_back_memory(freeing_stream_.get());
    recent_.erase(recent_.begin());
  }
}

}  // namespace braze::runtime::cuda
