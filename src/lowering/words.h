#pragma once

// Turns a product of elements into a product of words.

#include "ir/kernel/kernel.h"
#include "ir/loops/dot_instructions.h"

namespace braze {

/// The sum of `term` over the `instruction.group` values of `axis` that start at `step * group`.
/// Values past the end of `axis` add nothing. The instruction must compute `term`.
Expr multiply_words(const DotInstruction& instruction, const Expr& term, const Index& axis,
                    const Index& step, std::span<const Buffer> buffers);

}  // namespace braze
