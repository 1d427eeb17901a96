#pragma once

#include <vector>

#include "lowering/variants.h"
#include "values/reference.h"

namespace braze::test {

/// Variants for `kernel`: a random design with about half of its knobs set at random, and then the
/// general design's default, if that is still reachable. Throws Error if one knob's setting removes
/// another knob from the design.
std::vector<Variant> with_random_knobs(const Kernel& kernel, const Target& target, Random& random);

}  // namespace braze::test
