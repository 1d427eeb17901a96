#include "tuning/search/kernel_tuner.h"

#include <algorithm>
#include <cmath>

#include "tuning/measure/judge.h"

namespace braze::tuning {
namespace {

/// A limit, because fitting the surrogate takes time cubic in the number of trials.
constexpr size_t kMostTrials = 250;
/// If this many trials fail before any succeeds, the default schedule is assumed not to run.
constexpr size_t kMostFirstFailures = 3;
/// This many trials in a row with no gain halve the tuner's `promise`.
constexpr double kPatience = 15;
constexpr double kSecondsPerTrial = 0.1;

}  // namespace

KernelTuner::KernelTuner(const Kernel& kernel, Design design, const Target& target,
                         MeasureRequest request, int64_t threads, Strategy strategy,
                         const Bucket& bucket, const std::vector<Trial>& earlier)
    : kernel_(kernel),
      design_(std::move(design)),
      target_(target),
      request_(std::move(request)),
      threads_(threads),
      strategy_(strategy) {
  request_.variant = design_.suffix;
  std::ranges::copy_if(earlier, std::back_inserter(trials_), [&](const Trial& trial) {
    // Failed trials are tried again: the cause may have been a short time limit or low memory.
    return trial.bucket == bucket && trial.variant == request_.variant &&
           trial.result != TrialResult::Failed;
  });
  seconds_ = kSecondsPerTrial * static_cast<double>(trials_.size());
  // `begin` drops the trials whose settings no longer exist, so that `best` cannot return one.
  if (!trials_.empty()) begin();
}

void KernelTuner::begin() {
  KnobSpace& space = space_.emplace(kernel_, design_, target_, request_.sizes, threads_);
  // A random seed keeps two processes that share records from trying the same candidates.
  search_.emplace(space.lengths(), space.point_of({}).value(), strategy_, std::random_device()());
  std::erase_if(trials_, [&](const Trial& trial) { return !space.point_of(trial.settings); });
  for (const Trial& trial : trials_) {
    space.admit(trial.settings, false);
    remember(trial);
  }
}

void KernelTuner::remember(const Trial& trial) {
  if (trial.settings.empty()) return;
  search_.value().observe(space_.value().point_of(trial.settings).value(),
                          trial.result == TrialResult::Failed ? INFINITY : trial.ratio);
}

std::optional<MeasureRequest> KernelTuner::next_request() {
  if (!space_) begin();
  MeasureRequest request = request_;
  if (const Trial* trial = most_promising()) {
    sent_for_confirmation_.insert(trial->settings);
    request.settings = trial->settings;
    request.is_confirmation = true;
    return request;
  }
  const bool is_broken = trials_.size() >= kMostFirstFailures && !default_seconds();
  if (is_exhausted_ || is_broken || trials_.size() >= kMostTrials) {
    is_exhausted_ = true;
    return std::nullopt;
  }
  KnobSpace& space = space_.value();
  const auto point = search_.value().next([&](const Point& candidate) {
    return space.admit(space.settings_at(candidate), strategy_ == Strategy::Learn);
  });
  is_exhausted_ = !point;
  // A kernel with no candidates is still timed once, against itself, for the report.
  if (!point && !trials_.empty()) return std::nullopt;
  if (point) request.settings = space.settings_at(*point);
  return request;
}

void KernelTuner::observe(const Trial& trial, double seconds) {
  seconds_ += seconds;
  since_gain_ = trial.result == TrialResult::Faster ? 0 : since_gain_ + 1;
  std::erase_if(trials_, [&](const Trial& other) { return other.settings == trial.settings; });
  trials_.push_back(trial);
  remember(trial);
}

const Trial* KernelTuner::best() const {
  const Trial* best = nullptr;
  for (const Trial& trial : trials_) {
    if (trial.result == TrialResult::Faster && (!best || trial.ratio < best->ratio)) best = &trial;
  }
  return best;
}

const Trial* KernelTuner::most_promising() const {
  double bar = (best() != nullptr ? best()->ratio : 1) * (1 - kLeastGain);
  const Trial* found = nullptr;
  for (const Trial& trial : trials_) {
    if (trial.result != TrialResult::Timed || trial.ratio >= bar || trial.settings.empty() ||
        sent_for_confirmation_.contains(trial.settings))
      continue;
    found = &trial;
    bar = trial.ratio;
  }
  return found;
}

std::optional<double> KernelTuner::default_seconds() const {
  std::vector<double> times;
  for (const Trial& trial : trials_) {
    if (trial.result != TrialResult::Failed) times.push_back(trial.default_seconds);
  }
  if (times.empty()) return std::nullopt;
  std::ranges::sort(times);
  return times[times.size() / 2];
}

double KernelTuner::promise() const {
  if (most_promising() != nullptr) return INFINITY;
  if (is_exhausted_) return 0;
  const double left = best() != nullptr ? best()->ratio : 1;
  return left / (seconds_ + kSecondsPerTrial) / (1 + since_gain_ / kPatience);
}

}  // namespace braze::tuning
