#pragma once

#include <string>
#include <vector>

#include "frontend/builder/builder.h"

namespace braze {

/// Adds an output "NAME.grad" for each input in `variables`. If just one float output has one
/// element, that is the loss. Otherwise each float output's seed is a new input, named likewise.
///
/// The message for an unknown name offers `weights` too.
void add_gradient_outputs(Builder& builder, const std::vector<std::string>& variables,
                          const std::vector<std::string>& weights = {});

}  // namespace braze
