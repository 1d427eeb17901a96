#pragma once

// How much a launch does, from its kernel's definition.

#include "ir/kernel/kernel.h"
#include "tuning/sizes.h"

namespace braze::explain {

/// The bytes of its tensors that it touches, each counted once. Where it depends on sizes whether
/// that is a whole tensor or a part, this takes what is less at `sizes`, or else at typical ones.
Index bytes_moved(const Program& program, const Launch& launch, const tuning::Sizes* sizes);

double count_operations(const Kernel& kernel, const tuning::Sizes& sizes);

/// The loop that the launch at `position` is in, or null.
const Repetition* repetition_of(const Program& program, size_t position);
/// The position of each launch that one run makes, in order.
std::vector<size_t> launches_of_a_run(const Program& program, const tuning::Sizes& sizes);

}  // namespace braze::explain
