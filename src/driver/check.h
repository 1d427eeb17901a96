#pragma once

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

/// As `check`. If that passes at Precision::Exact, the same code then runs on awkward variations
/// of the float `inputs`.
ThoroughReport check_thoroughly(const Model& model, const NamedTensors& inputs,
                                const CompileOptions& options);

}  // namespace braze
