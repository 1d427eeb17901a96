#pragma once

#include "frontend/builder/builder.h"

namespace braze {

/// Gives a derivative to each of the builder's loops that has none.
///
/// A loop's gradient is a second loop, backwards, that carries only the gradient for the state. The
/// other gradients then come from every step at once, so that a weight's is one large product.
void add_loop_derivatives(Builder& builder);

}  // namespace braze
