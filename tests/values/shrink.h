#pragma once

#include <functional>

#include "values/trial.h"

namespace braze::test {

using Judge = std::function<Verdict(const Trial&)>;

/// Shrinks a failing random `trial` to a single small run that `judge` fails in the same way.
///
/// Every node that remains computes what it did, from such inputs as the generator gives. So the
/// results stay exact, and a failure cannot turn into a mere difference of rounding.
Trial shrink(const Trial& trial, const Judge& judge);

}  // namespace braze::test
