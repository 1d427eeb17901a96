#pragma once

#include <string>
#include <vector>

#include "frontend/builder/builder.h"

namespace braze {

/// Adds an output "NAME.grad" for each input in `variables`. If exactly one float output has one
/// element, that is the loss. Otherwise each float output gets a new input "OUTPUT.grad" as its
/// seed.
///
/// The error for an unknown variable lists the inputs and `weights`.
void add_gradient_outputs(Builder& builder, const std::vector<std::string>& variables,
                          const std::vector<std::string>& weights = {});

}  // namespace braze
