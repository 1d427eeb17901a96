#include "tuning/track.h"

#include "runtime/cuda/context.h"
#include "tuning/clock.h"

namespace braze::tuning {
namespace {

constexpr braze_cuda_queue kQueue = {};

}  // namespace

Track::Track(NamedTensors inputs, Executable::Outputs outputs, bool is_gpu)
    : inputs_(std::move(inputs)), outputs_(std::move(outputs)), is_gpu_(is_gpu) {
  for (const auto& [name, tensor] : inputs_) in_.push_back(Executable::view(name, tensor));
  for (const auto& [name, tensor] : outputs_) out_.push_back(Executable::view(name, tensor));
  if (!is_gpu) return;
  for (auto* views : {&in_, &out_}) {
    for (braze_tensor& view : *views) move_to_card(view);
  }
}

void Track::move_to_card(braze_tensor& tensor) {
  using namespace runtime::cuda;
  const size_t bytes = braze_tensor_bytes(&tensor);
  const void* source = tensor.data;
  throw_if_failed(braze_cuda_allocate(&kQueue, bytes, &tensor.data));
  card_memory_.emplace_back(tensor.data, [](void* data) { braze_cuda_free(&kQueue, data); });
  const ContextScope scope(kQueue.device);
  if (bytes > 0) driver().upload(static_cast<std::byte*>(tensor.data), source, bytes, nullptr);
}

double Track::time(std::span<const Executable> executables, int64_t laps) const {
  const auto start = Clock::now();
  for (int64_t lap = 0; lap < laps; ++lap) {
    for (const Executable& executable : executables) {
      const braze_executable* handle = executable.handle();
      throw_if_failed(
          is_gpu_
              ? braze_cuda_run(handle, &kQueue, in_.data(), in_.size(), out_.data(), out_.size())
              : braze_run(handle, in_.data(), in_.size(), out_.data(), out_.size()));
    }
  }
  if (is_gpu_) throw_if_failed(braze_cuda_synchronize(executables.back().handle(), &kQueue));
  return seconds_since(start) / static_cast<double>(laps * std::ssize(executables));
}

}  // namespace braze::tuning
