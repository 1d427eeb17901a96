#pragma once

#include "lowering/schedule.h"

namespace braze {

/// What the `Stream` steps of the stage's loop at `depth` put at the start of that loop's body.
Block prefetches_of(const Nest& nest, const ScheduledStage& scheduled, int depth);

}  // namespace braze
