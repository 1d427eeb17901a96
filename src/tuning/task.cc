#include "tuning/task.h"

#include <algorithm>
#include <cmath>

#include "tuning/verdict.h"

namespace braze::tuning {
namespace {

/// The surrogate's time grows with the cube of this.
constexpr size_t kMostTrials = 250;
/// If so many fail and none works, it is the default that cannot run.
constexpr size_t kMostFirstFailures = 3;
/// So many trials with no gain halve a task's promise.
constexpr double kPatience = 15;
constexpr double kSecondsPerTrial = 0.1;

}  // namespace

Task::Task(const Kernel& kernel, Design design, const Target& target, Job job, int64_t threads,
           Strategy strategy, const Bucket& bucket, const std::vector<Trial>& earlier)
    : kernel_(kernel),
      design_(std::move(design)),
      target_(target),
      job_(std::move(job)),
      threads_(threads),
      strategy_(strategy) {
  job_.variant = design_.suffix;
  std::ranges::copy_if(earlier, std::back_inserter(trials_), [&](const Trial& trial) {
    // What failed may have met a short time limit, or a full memory.
    return trial.bucket == bucket && trial.variant == job_.variant &&
           trial.verdict != Verdict::Failed;
  });
  seconds_ = kSecondsPerTrial * static_cast<double>(trials_.size());
  // Those that no longer apply have to go before any counts as the best.
  if (!trials_.empty()) begin();
}

void Task::begin() {
  Space& space = space_.emplace(kernel_, design_, target_, job_.sizes, threads_);
  // Two tuners that share records had better not try the same candidates.
  search_.emplace(space.lengths(), space.point_of({}).value(), strategy_, std::random_device()());
  std::erase_if(trials_, [&](const Trial& trial) { return !space.point_of(trial.settings); });
  for (const Trial& trial : trials_) {
    space.admit(trial.settings, false);
    remember(trial);
  }
}

void Task::remember(const Trial& trial) {
  if (trial.settings.empty()) return;
  search_.value().observe(space_.value().point_of(trial.settings).value(),
                          trial.verdict == Verdict::Failed ? INFINITY : trial.ratio);
}

std::optional<Job> Task::next_job() {
  if (!space_) begin();
  Job job = job_;
  if (const Trial* trial = most_promising()) {
    given_long_look_.insert(trial->settings);
    job.settings = trial->settings;
    job.is_long_look = true;
    return job;
  }
  const bool is_broken = trials_.size() >= kMostFirstFailures && !default_seconds();
  if (is_exhausted_ || is_broken || trials_.size() >= kMostTrials) {
    is_exhausted_ = true;
    return std::nullopt;
  }
  Space& space = space_.value();
  const auto point = search_.value().next([&](const Point& candidate) {
    return space.admit(space.settings_at(candidate), strategy_ == Strategy::Learn);
  });
  is_exhausted_ = !point;
  // With no knobs, the default meets itself once, for the report.
  if (!point && !trials_.empty()) return std::nullopt;
  if (point) job.settings = space.settings_at(*point);
  return job;
}

void Task::observe(const Trial& trial, double seconds) {
  seconds_ += seconds;
  since_gain_ = trial.verdict == Verdict::Faster ? 0 : since_gain_ + 1;
  std::erase_if(trials_, [&](const Trial& other) { return other.settings == trial.settings; });
  trials_.push_back(trial);
  remember(trial);
}

const Trial* Task::best() const {
  const Trial* best = nullptr;
  for (const Trial& trial : trials_) {
    if (trial.verdict == Verdict::Faster && (!best || trial.ratio < best->ratio)) best = &trial;
  }
  return best;
}

const Trial* Task::most_promising() const {
  double bar = (best() != nullptr ? best()->ratio : 1) * (1 - kLeastGain);
  const Trial* found = nullptr;
  for (const Trial& trial : trials_) {
    if (trial.verdict != Verdict::Timed || trial.ratio >= bar || trial.settings.empty() ||
        given_long_look_.contains(trial.settings))
      continue;
    found = &trial;
    bar = trial.ratio;
  }
  return found;
}

std::optional<double> Task::default_seconds() const {
  std::vector<double> times;
  for (const Trial& trial : trials_) {
    if (trial.verdict != Verdict::Failed) times.push_back(trial.default_seconds);
  }
  if (times.empty()) return std::nullopt;
  std::ranges::sort(times);
  return times[times.size() / 2];
}

double Task::promise() const {
  if (most_promising() != nullptr) return INFINITY;
  if (is_exhausted_) return 0;
  const double left = best() != nullptr ? best()->ratio : 1;
  return left / (seconds_ + kSecondsPerTrial) / (1 + since_gain_ / kPatience);
}

}  // namespace braze::tuning
