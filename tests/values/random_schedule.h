#pragma once

#include <vector>

#include "lowering/variants.h"
#include "values/reference.h"

namespace braze::test {

/// One of the kernel's designs with about half of its knobs turned, and then the general design's
/// usual variant, where that is still reachable. Throws Error if one knob puts another out of play.
std::vector<Variant> with_random_knobs(const Kernel& kernel, const Target& target, Random& random);

}  // namespace braze::test
