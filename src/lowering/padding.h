#pragma once

// What the `Pad` step does to the stages of a lengthened loop.

#include "lowering/schedule.h"

namespace braze {

/// The guard that holds while `axis` is below its extent.
Guard within_extent(const Index& axis);

/// Makes the iterations of `axis` in which `is_real` fails harmless, in every stage that has it.
void guard_extra_iterations(Nest& nest, const Index& axis, const Guard& is_real);

}  // namespace braze
