#include "tuning/measure/judge.h"

#include <algorithm>

namespace braze::tuning {
namespace {

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[static_cast<size_t>(share * static_cast<double>(values.size()))];
}

}  // namespace

Trial judge(const MeasureRequest& request, const Bucket& bucket, const Answer& answer) {
  Trial trial{.bucket = bucket,
              .variant = request.variant,
              .settings = request.settings,
              .note = answer.failure};
  if (!answer.failure.empty()) return trial;
  std::vector<double> ratios = answer.candidate_seconds;
  for (size_t turn = 0; turn < ratios.size(); ++turn) ratios[turn] /= answer.usual_seconds[turn];
  trial.default_seconds = quantile(answer.usual_seconds, 0.5);
  trial.ratio = quantile(ratios, 0.5);
  const bool is_faster = trial.ratio <= 1 - kLeastGain && quantile(ratios, 0.8) < 1;
  trial.result = !request.is_confirmation ? TrialResult::Timed
                 : is_faster              ? TrialResult::Faster
                                          : TrialResult::NoGain;
  return trial;
}

}  // namespace braze::tuning
