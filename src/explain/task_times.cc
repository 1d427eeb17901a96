#include "explain/task_times.h"

#include <algorithm>
#include <cmath>

#include "tuning/clock.h"
#include "tuning/measure/observed_model.h"

namespace braze::explain {
namespace {

using runtime::CpuLaunch;
using tuning::Clock;
using tuning::kRepeatably;
using tuning::ObservedModel;
using tuning::seconds_since;
using tuning::views_of;

/// Observes several runs that make the same launches.
class PieceTimer : public runtime::LaunchObserver {
 public:
  explicit PieceTimer(int threads) : threads_(threads) {}

  void observe(const runtime::ObservedLaunch& launch,
               const std::function<void()>& /*run_as_usual*/) override {
    if (launch.starts_stretch) first_of_stretch_ = seen_.size();
    if (launch.tasks <= 0) return;
    const auto entered = Clock::now();
    if (seen_.size() == launches_.size()) launches_.push_back(describe(launch));
    std::vector<double>& seconds = launches_[seen_.size()].seconds;
    seen_.push_back(launch);
    const int64_t piece = launch.tasks_in(runtime::kSmallestPieceCycles);
    seconds.resize((launch.tasks + piece - 1) / piece, INFINITY);
    for (int64_t begin = 0; double& least : seconds) {
      const auto start = Clock::now();
      launch.kernel(launch.arguments, begin, std::min(begin + piece, launch.tasks), launch.scratch);
      least = std::min(least, seconds_since(start));
      begin += piece;
    }
    inside_ += seconds_since(entered);
  }

  /// Returns the time that the run spent in `observe`.
  double end_run() {
    seen_.clear();
    return std::exchange(inside_, 0);
  }
  std::vector<TimedLaunch> launches() && { return std::move(launches_); }

 private:
  [[nodiscard]] TimedLaunch describe(const CpuLaunch& launch) const {
    TimedLaunch timed{
        launch.number, {}, seen_.size(), launch.is_tiny() ? 0 : launch.width(threads_), {}};
    while (timed.first_free > first_of_stretch_ &&
           launch.number - seen_[timed.first_free - 1].number <= BRAZE_LAUNCH_WINDOW) {
      if (launch.follows(seen_[--timed.first_free])) timed.after.push_back(timed.first_free);
    }
    return timed;
  }

  int threads_;
  std::vector<TimedLaunch> launches_;
  /// The launches of the current run so far.
  std::vector<CpuLaunch> seen_;
  size_t first_of_stretch_ = 0;
  double inside_ = 0;
};

}  // namespace

TaskTimes time_tasks(const Executable& executable, const NamedTensors& inputs, int threads) {
  constexpr int kRuns = 7;
  const Executable::Outputs outputs = executable.run_with(kRepeatably.flags, inputs);
  const std::vector<braze_tensor> in = views_of(inputs);
  const std::vector<braze_tensor> out = views_of(outputs);
  braze_run_options options = kRepeatably;
  options.flags |= BRAZE_RUN_SETS_THREADS;
  options.threads = threads;

  ObservedModel model(executable.bytes());
  PieceTimer timer(threads);
  double host_seconds = INFINITY;
  for (int run = 0; run < kRuns; ++run) {
    const auto start = Clock::now();
    model.run(in, out, options, &timer);
    host_seconds = std::min(host_seconds, seconds_since(start) - timer.end_run());
  }
  return {std::move(timer).launches(), host_seconds};
}

}  // namespace braze::explain
