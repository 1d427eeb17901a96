#pragma once

// Decides from a worker's timings whether a candidate is faster than the default.

#include "records/records.h"
#include "tuning/protocol/messages.h"

namespace braze::tuning {

/// The least gain that counts. A smaller one may be noise, or an accident of buffer addresses.
constexpr double kLeastGain = 0.03;

/// The trial to record for `request`. Only a confirmation can give TrialResult::Faster: the
/// candidate must gain kLeastGain in the median, and win more than four turns in five.
Trial judge(const MeasureRequest& request, const Bucket& bucket, const Answer& answer);

}  // namespace braze::tuning
