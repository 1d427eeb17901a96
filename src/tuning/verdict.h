#pragma once

#include "records/records.h"
#include "tuning/messages.h"

namespace braze::tuning {

/// A smaller gain is lost in the noise, or to where buffers happen to lie.
constexpr double kLeastGain = 0.03;

/// The trial that `answer` makes of `job`. Only a long look can find it faster: by at least the
/// least gain, and in four turns out of five.
Trial judge(const Job& job, const Bucket& bucket, const Answer& answer);

}  // namespace braze::tuning
