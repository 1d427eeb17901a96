#pragma once

// Decides from a worker's timings whether a candidate is faster than the usual model.

#include "records/records.h"
#include "tuning/protocol/messages.h"

namespace braze::tuning {

/// The least gain that counts in a part of a model. A smaller one may be noise, or an accident of
/// addresses.
constexpr double kLeastGain = 0.02;

/// The median over the turns of the candidate's time divided by the usual one; 1 if there are none.
double median_ratio(const Timing& timing);

/// `trial`, which names a candidate, with the result of the part of `answer` at `position`. Only a
/// confirmation can give TrialResult::Faster: the part must gain clearly, and whole runs must not
/// lose.
Trial judge(Trial trial, const Answer& answer, size_t position, bool is_confirmation);

}  // namespace braze::tuning
