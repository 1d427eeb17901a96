#pragma once

#include <vector>

#include "fusion/fusion.h"
#include "tuning/sizes.h"

namespace braze::tuning {

struct ModelKnobs {
  /// Those that reach the most work come first.
  std::vector<Knob> knobs;
  /// The close calls in fusion that older records have decided, as settings.
  Settings overruled;
};

/// The knobs that the graph passes and fusion ask for, as they compile `source` by default.
ModelKnobs find_model_knobs(const Graph& source, Target target, const Overrule& overrule,
                            const SymbolValues& sizes);

}  // namespace braze::tuning
