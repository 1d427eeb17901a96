#pragma once

// How much a launch does, from its kernel's definition.

#include "ir/kernel/kernel.h"
#include "tuning/sizes.h"

namespace braze::explain {

/// The bytes that `launch` touches. Each tensor counts as the smaller of its whole size and the
/// elements visited. The two are compared at `sizes`, or at typical sizes if that is null. Band
/// tensors do not count, since they stay in the cache.
Index bytes_moved(const Program& program, const Launch& launch, const tuning::SymbolValues* sizes);

double count_operations(const Kernel& kernel, const tuning::SymbolValues& sizes);

}  // namespace braze::explain
