#pragma once

// Compares a compiled model with the interpreter. The plain `check` is in braze/compiler.h.

#include <string>
#include <vector>

#include "braze/compiler.h"

namespace braze {

/// How a model's outputs compare with the interpreter's on one kind of awkward input.
struct AwkwardReport {
  /// Such as "zeros and ties".
  std::string inputs;
  std::vector<Comparison> outputs;
};

struct ThoroughReport {
  CheckReport ordinary;
  std::vector<AwkwardReport> awkward;
};

/// Runs `check`. If that passes at Precision::Exact, also runs the same code on awkward variations
/// of the float `inputs`.
ThoroughReport check_thoroughly(const Model& model, const NamedTensors& inputs,
                                const CompileOptions& options);

}  // namespace braze
