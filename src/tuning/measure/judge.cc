#include "tuning/measure/judge.h"

#include <algorithm>

namespace braze::tuning {
namespace {

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[static_cast<size_t>(share * static_cast<double>(values.size()))];
}

std::vector<double> ratios_of(const Timing& timing) {
  std::vector<double> ratios = timing.candidate;
  for (size_t turn = 0; turn < ratios.size(); ++turn) ratios[turn] /= timing.usual[turn];
  return ratios;
}

}  // namespace

double median_ratio(const Timing& timing) {
  return timing.usual.empty() ? 1 : quantile(ratios_of(timing), 0.5);
}

bool is_clear_gain(const Timing& timing) {
  return median_ratio(timing) <= 1 - kLeastGain && quantile(ratios_of(timing), 0.75) < 1;
}

Trial judge(Trial trial, const Answer& answer, size_t position, bool is_confirmation) {
  trial.note = answer.failure.empty() ? answer.parts.at(position).failure : answer.failure;
  if (!trial.note.empty()) return trial;
  const Timing& part = answer.parts[position];
  trial.default_seconds = part.usual.empty() ? 0 : quantile(part.usual, 0.5);
  trial.ratio = median_ratio(part);
  const bool is_faster = is_clear_gain(part) && median_ratio(answer.whole) <= 1;
  trial.result = !is_confirmation ? TrialResult::Timed
                 : is_faster      ? TrialResult::Faster
                                  : TrialResult::NoGain;
  return trial;
}

}  // namespace braze::tuning
