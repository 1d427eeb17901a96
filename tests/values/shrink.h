#pragma once

#include <functional>

#include "values/trial.h"

namespace braze::test {

using Judge = std::function<Verdict(const Trial&)>;

/// A smaller trial, of one run, that `judge` finds to fail in the same way as a random `trial`.
///
/// Every node that remains computes what it did, from such inputs as the generator gives. So the
/// results stay exact, and a failure cannot turn into a mere difference of rounding.
Trial shrink(const Trial& trial, const Judge& judge);

}  // namespace braze::test
