#include "tuning/search/kernel_tuner.h"

#include <algorithm>
#include <cmath>

#include "tuning/measure/judge.h"

namespace braze::tuning {
namespace {

constexpr size_t kMostTrials = 250;
/// If this many trials fail before any succeeds, the default schedule is assumed not to run.
constexpr size_t kMostFirstFailures = 3;
/// This many trials in a row with no gain halve the tuner's `promise`.
constexpr double kPatience = 15;

}  // namespace

KernelTuner::KernelTuner(const Kernel& kernel, Design design, const Target& target,
                         SymbolValues sizes, int64_t threads, Strategy strategy,
                         const Bucket& bucket, const std::vector<Trial>& earlier)
    : kernel_(kernel),
      design_(std::move(design)),
      target_(target),
      sizes_(std::move(sizes)),
      threads_(threads),
      strategy_(strategy) {
  std::ranges::copy_if(earlier, std::back_inserter(trials_), [&](const Trial& trial) {
    // Failed trials are tried again: the cause may have been a short time limit or low memory.
    return trial.bucket == bucket && trial.variant == design_.suffix &&
           trial.result != TrialResult::Failed;
  });
  // `begin` drops the trials whose settings no longer exist, so that `best` cannot return one.
  if (!trials_.empty()) begin();
}

void KernelTuner::begin() {
  KnobSpace& space = space_.emplace(kernel_, design_, target_, sizes_, threads_);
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

std::optional<Settings> KernelTuner::next_candidate() {
  if (!space_) begin();
  const bool is_broken = trials_.size() >= kMostFirstFailures && !default_seconds();
  if (is_exhausted_ || is_broken || trials_.size() >= kMostTrials) {
    is_exhausted_ = true;
    return std::nullopt;
  }
  KnobSpace& space = space_.value();
  const auto point = search_.value().next([&](const Point& candidate) {
    return space.admit(space.settings_at(candidate), strategy_ != Strategy::Random);
  });
  if (point) return space.settings_at(*point);
  is_exhausted_ = true;
  // A kernel with no candidates is still timed once, against itself, for the report.
  return trials_.empty() ? std::optional(Settings()) : std::nullopt;
}

void KernelTuner::observe(const Trial& trial) {
  const auto is_as_good = [&](const Trial& other) {
    return other.ratio <= trial.ratio + kLeastGain;
  };
  const bool is_gain = trial.ratio < 1 - kLeastGain && std::ranges::none_of(trials_, is_as_good);
  since_gain_ = is_gain ? 0 : since_gain_ + 1;
  // A kernel that a run never launches has nothing to gain.
  if (trial.result != TrialResult::Failed && trial.default_seconds == 0) is_exhausted_ = true;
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

std::optional<Settings> KernelTuner::next_to_confirm() {
  double bar = (best() != nullptr ? best()->ratio : 1) * (1 - kLeastGain);
  const Trial* found = nullptr;
  for (const Trial& trial : trials_) {
    if (trial.result != TrialResult::Timed || trial.ratio >= bar || trial.settings.empty() ||
        sent_for_confirmation_.contains(trial.settings))
      continue;
    found = &trial;
    bar = trial.ratio;
  }
  if (found == nullptr) return std::nullopt;
  return *sent_for_confirmation_.insert(found->settings).first;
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
  if (is_exhausted_) return 0;
  return 1 / static_cast<double>(trials_.size() + 1) / (1 + since_gain_ / kPatience);
}

}  // namespace braze::tuning
