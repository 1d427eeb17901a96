#pragma once

// A language model's embedding looks rows up in the matrix that its last product multiplies by. The
// product needs that matrix packed. So that it is stored once, the look-up reads it packed too.

#include <vector>

#include "ir/loops/module.h"

namespace braze {

/// Whether `kernel` looks up elements of a constant by a tensor of indices.
bool looks_up_a_constant(const Kernel& kernel);

/// The layouts in which other kernels read the constants that kernel number `kernel` only looks up.
/// Those of `routines` that have no variants yet are ignored.
std::vector<Packing> find_tied_packings(const Program& program, int kernel,
                                        const std::vector<Routine>& routines);

/// `kernel`, reading its constants as `packings` lay them out.
Kernel reading_packed(Kernel kernel, const std::vector<Packing>& packings);

}  // namespace braze
