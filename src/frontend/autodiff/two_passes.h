#pragma once

// For a framework that runs the forward and the backward pass at different times.

#include <cstddef>

#include "braze/model.h"

namespace braze {

struct TwoPasses {
  /// Its outputs end with what it saves.
  Model forward;
  /// Each input is a seed, or has the name of an input or an output of `forward`.
  Model backward;
};

/// Splits a model whose last inputs are `seeds`, and whose last outputs are `gradients`. No input
/// may have the name of an output.
///
/// What the backward pass needs is saved or computed again, whichever costs least in all.
TwoPasses split_passes(const Model& joint, size_t seeds, size_t gradients);

}  // namespace braze
