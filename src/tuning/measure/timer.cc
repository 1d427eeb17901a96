#include "tuning/measure/timer.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <random>

#include "runtime/cuda/context.h"
#include "tuning/clock.h"

namespace braze::tuning {
namespace {

constexpr braze_cuda_queue kQueue = {};
constexpr int64_t kLineBytes = 64;
constexpr int kLinesInPage = 64;
constexpr double kTurnSeconds = 4e-3;

class Profiler : public runtime::LaunchObserver {
 public:
  explicit Profiler(size_t launches)
      : profile_{std::vector<double>(launches), std::vector<double>(launches),
                 std::vector<int64_t>(launches)},
        link_nanoseconds_(launches) {}

  void observe(const runtime::ObservedLaunch& launch,
               const std::function<void()>& run_as_usual) override {
    const auto start = Clock::now();
    run_as_usual();
    const double seconds = seconds_since(start);
    if (link_nanoseconds_[launch.position] == 0) return add(launch.position, seconds);
    double idle = seconds;
    for (int64_t link = launch.position; link >= 0 && link_nanoseconds_[link] > 0; --link) {
      const double share = 1e-9 * static_cast<double>(link_nanoseconds_[link].exchange(0)) /
                           launch.width(braze_get_num_threads());
      add(link, share);
      idle -= share;
    }
    profile_.idle_seconds[launch.position] += idle;
  }

  void add_link_time(int64_t position, std::chrono::nanoseconds time) override {
    link_nanoseconds_[position] += std::max<int64_t>(time.count(), 1);
  }

  Profile finish() && { return std::move(profile_); }

 private:
  void add(int64_t position, double seconds) {
    profile_.seconds[position] += seconds;
    ++profile_.counts[position];
  }

  Profile profile_;
  std::vector<std::atomic<int64_t>> link_nanoseconds_;
};

void keep_least(std::vector<double>& least, const std::vector<double>& next) {
  std::ranges::transform(least, next, least.begin(),
                         [](double a, double b) { return std::min(a, b); });
}

}  // namespace

Timer::Timer(const NamedTensors& inputs, const Executable::Outputs& outputs, bool is_gpu,
             const std::set<std::string>& of_sizes)
    : is_gpu_(is_gpu) {
  for (const auto& [name, tensor] : inputs)
    in_.push_back(place(name, tensor, is_gpu && !of_sizes.contains(name)));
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

double Timer::time(const Executable& executable) const {
  const braze_executable* handle = executable.handle();
  std::vector<double> times;
  for (const auto first = Clock::now(); times.empty() || seconds_since(first) < kTurnSeconds;) {
    const auto start = Clock::now();
    throw_if_failed(is_gpu_ ? braze_cuda_run_with(handle, &kQueue, &kRepeatably, in_.data(),
                                                  in_.size(), out_.data(), out_.size())
                            : braze_run_with(handle, &kRepeatably, in_.data(), in_.size(),
                                             out_.data(), out_.size()));
    if (is_gpu_) throw_if_failed(braze_cuda_synchronize(handle, &kQueue));
    times.push_back(seconds_since(start));
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

Profile Timer::profile(ObservedModel& model, size_t launches) const {
  const auto once = [&] {
    Profiler profiler(launches);
    model.run(in_, out_, kRepeatably, &profiler);
    return std::move(profiler).finish();
  };
  const auto start = Clock::now();
  Profile least = once();
  while (seconds_since(start) < kTurnSeconds) {
    const Profile next = once();
    keep_least(least.seconds, next.seconds);
    keep_least(least.idle_seconds, next.idle_seconds);
  }
  return least;
}

}  // namespace braze::tuning
