#include "tuning/search/plan_tuner.h"

#include <algorithm>

namespace braze::tuning {

PlanTuner::PlanTuner(const std::vector<Knob>& knobs, Settings usual, const Settings& pins,
                     const std::vector<Trial>& earlier)
    : usual_(std::move(usual)), start_(usual_), judged_{usual_} {
  start_.insert(pins.begin(), pins.end());
  plan_ = start_;
  for (const Trial& trial : earlier) {
    // Failed trials are tried again: the cause may have been a short time limit or low memory.
    if (trial.result != TrialResult::Failed) observe(trial);
  }
  for (const auto& [name, value_by_default, choices] : knobs) {
    for (const int64_t value : choices) {
      Settings step = pins;
      step[name] = value;
      const auto is_it = [&](const Trial& trial) {
        return trial.variant == kStep && trial.settings == step;
      };
      if (value != value_by_default && std::ranges::none_of(trials_, is_it)) steps_.push_back(step);
    }
  }
}

std::optional<Settings> PlanTuner::next_step() {
  if (steps_.empty()) return std::nullopt;
  Settings step = std::move(steps_.front());
  steps_.pop_front();
  return step;
}

bool PlanTuner::needs_confirmation() {
  // Steps that were kept by chance may have spoilt the plan.
  if (std::ranges::count(judged_, plan_) > 0 && !best_) plan_ = start_;
  if (std::ranges::count(judged_, plan_) > 0) return false;
  judged_.push_back(plan_);
  return true;
}

void PlanTuner::observe(const Trial& trial) {
  trials_.push_back(trial);
  if (trial.variant != kStep) judged_.push_back(trial.settings);
  if (trial.result != TrialResult::Faster) return;
  if (trial.variant == kStep) {
    for (const auto& [name, value] : trial.settings) plan_[name] = value;
  } else if (!best_ || trial.ratio < best_->ratio) {
    best_ = trial;
  }
}

}  // namespace braze::tuning
