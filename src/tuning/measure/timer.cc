#include "tuning/measure/timer.h"

#include <algorithm>
#include <random>

#include "runtime/cuda/context.h"
#include "tuning/clock.h"

namespace braze::tuning {
namespace {

constexpr braze_cuda_queue kQueue = {};
constexpr int64_t kLineBytes = 64;
constexpr int kLinesInPage = 64;

}  // namespace

Timer::Timer(const NamedTensors& inputs, const Executable::Outputs& outputs, bool is_gpu,
             std::string_view of_sizes)
    : is_gpu_(is_gpu) {
  for (const auto& [name, tensor] : inputs)
    in_.push_back(place(name, tensor, is_gpu && name != of_sizes));
  for (const auto& [name, tensor] : outputs) out_.push_back(place(name, tensor, is_gpu));
}

braze_tensor Timer::place(const std::string& name, const Tensor& tensor, bool is_on_card) {
  braze_tensor view = Executable::view(name, tensor);
  const std::span<const std::byte> bytes = tensor.bytes();
  if (!is_on_card) {
    const int64_t offset = kLineBytes * (std::random_device()() % kLinesInPage);
    const Tensor& memory =
        host_memory_.emplace_back(DType::U8, std::vector{offset + std::ssize(bytes)});
    view.data = memory.bytes().data() + offset;
    std::ranges::copy(bytes, static_cast<std::byte*>(view.data));
    return view;
  }
  using namespace runtime::cuda;
  throw_if_failed(braze_cuda_allocate(&kQueue, bytes.size(), &view.data));
  card_memory_.emplace_back(view.data, [](void* data) { braze_cuda_free(&kQueue, data); });
  const ContextScope scope(kQueue.device);
  if (!bytes.empty())
    driver().upload(static_cast<std::byte*>(view.data), bytes.data(), bytes.size(), nullptr);
  return view;
}

double Timer::time(std::span<const Executable> executables, int64_t repeats) const {
  const auto start = Clock::now();
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    for (const Executable& executable : executables) {
      const braze_executable* handle = executable.handle();
      throw_if_failed(
          is_gpu_
              ? braze_cuda_run(handle, &kQueue, in_.data(), in_.size(), out_.data(), out_.size())
              : braze_run(handle, in_.data(), in_.size(), out_.data(), out_.size()));
    }
  }
  if (is_gpu_) throw_if_failed(braze_cuda_synchronize(executables.back().handle(), &kQueue));
  return seconds_since(start) / static_cast<double>(repeats * std::ssize(executables));
}

}  // namespace braze::tuning
