#pragma once

#include <cstdint>

#include "values/trial.h"

namespace braze::test {

/// A graph of random primitives with symbolic dimensions, and inputs at several shapes, with sizes
/// 0 and 1 among them.
///
/// Every float in it is a whole number small enough for its dtype to hold, or is about to be
/// rounded to one and is far from a tie. So any order of evaluation gives the same result, and a
/// compiled model must equal the reference exactly.
Trial random_trial(uint64_t seed);

}  // namespace braze::test
