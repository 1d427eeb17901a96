#include "runtime/cuda/resident.h"

#include "runtime/failure.h"

namespace braze::runtime::cuda {
namespace {

/// A kernel that followed such a pointer would break the context for everything in the process.
void refuse_unreachable_tensors(const Binding& binding) {
  for (size_t port = 0; port < binding.port_count(); ++port) {
    if (binding.measured_bytes(port) == 0) continue;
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

Resident::Resident(const LoadedArtifact& artifact, int card)
    : own_stream_(create_stream()),
      program_{artifact.descriptor(), Kernels(*artifact.descriptor().cuda, card)},
      host_lane_(program_),
      capture_lane_(program_) {
  Stream stream = own_stream_.get();
  try {
    capture_lane_.prepare(stream);
    if (const auto weights = artifact.weights(); !weights.empty()) {
      driver().upload(program_.weights.reserve(weights.size(), stream), weights.data(),
                      weights.size(), stream);
    }
    driver().synchronize_stream(stream);
  } catch (const Failure&) {
    // The members are about to free memory that queued work uses.
    driver().synchronize_stream.attempt(stream);
    throw;
  }
}

void Resident::run(const Binding& binding, Stream stream, bool use_graphs) {
  if (is_capturing(stream)) {
    // The tensors go unchecked, because a graph's own memory does not exist until it runs.
    was_captured_ = true;
    capture_lane_.add_to_capture(binding, stream);
    return;
  }
  refuse_unreachable_tensors(binding);
  lane_for(stream).run(binding, stream, use_graphs);
}

void Resident::run_with_copies(const Binding& binding) {
  host_lane_.run_with_copies(binding, own_stream_.get());
}

void Resident::check_faults(Stream stream) {
  lane_for(stream).check_faults(stream);
  if (was_captured_) capture_lane_.check_faults(stream);
}

Lane& Resident::lane_for(Stream stream) {
  unsigned long long id = 0;
  driver().get_stream_id(stream, &id);
  const std::scoped_lock lock(mutex_);
  if (!lanes_.contains(id)) make_room_for_a_lane();
  Lane& lane = lanes_.try_emplace(id, program_).first->second;
  std::erase(recent_, &lane);
  recent_.push_back(&lane);
  return lane;
}

// Nothing tells of a stream's end, but a program that keeps ending them keeps making new ones. One
// that goes round a fixed set, however large, soon stops coming here.
void Resident::make_room_for_a_lane() {
  constexpr size_t kLanesKept = 8;
  while (recent_.size() >= kLanesKept) {
    if (!freeing_stream_) freeing_stream_ = create_stream();
    recent_.front()->give_back_memory(freeing_stream_.get());
    recent_.erase(recent_.begin());
  }
}

}  // namespace braze::runtime::cuda
