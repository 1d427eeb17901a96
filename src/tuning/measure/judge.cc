#include "tuning/measure/judge.h"

#include <algorithm>
#include <cmath>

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

/// Whether the candidate gains `kLeastGain`, and wins more turns than chance would give it: three
/// in four, or two standard deviations above a half if that is fewer.
bool is_clear_gain(const Timing& timing) {
  if (median_ratio(timing) > 1 - kLeastGain) return false;
  const double wins = std::min(0.75, 0.5 + 1 / std::sqrt(timing.usual.size()));
  return quantile(ratios_of(timing), wins) < 1;
}

}  // namespace

double median_ratio(const Timing& timing) {
  return timing.usual.empty() ? 1 : quantile(ratios_of(timing), 0.5);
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
