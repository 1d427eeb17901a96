#pragma once

// For a framework that runs the forward and the backward pass at different times.

#include <cstddef>

#include "braze/model.h"

namespace braze {

struct TwoPasses {
  /// The forward pass. Its last outputs are the values that it saves for `backward`.
  Model forward;
  /// Each input is a seed, or has the name of an input or an output of `forward`.
  Model backward;
};

/// Splits a model whose last `seeds` inputs are seeds, and whose last `gradients` outputs are
/// gradients. No input may have the name of an output.
///
/// Each value that the backward pass needs is saved or recomputed, for the least total cost.
TwoPasses split_passes(const Model& joint, size_t seeds, size_t gradients);

}  // namespace braze
