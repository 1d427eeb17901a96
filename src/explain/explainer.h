#pragma once

#include <string>

#include "driver/compilation.h"
#include "explain/explanation.h"
#include "explain/timing.h"
#include "tuning/sizes.h"

namespace braze::explain {

/// A model, compiled for one target with a record of every decision.
class Explainer {
 public:
  Explainer(const Model& model, const CompileOptions& options);

  [[nodiscard]] const Artifact& artifact() const { return compilation_.artifact; }
  [[nodiscard]] Explanation describe() const;
  /// `describe`, plus each launch's work on `inputs`, and its time if this CPU can run the code.
  [[nodiscard]] Explanation measure(const NamedTensors& inputs, double seconds) const;
  /// The launches of `runs` on `inputs`, as a trace in the JSON format that Perfetto opens.
  [[nodiscard]] std::string trace(const NamedTensors& inputs,
                                  const std::vector<TimedRun>& runs) const;

 private:
  [[nodiscard]] tuning::SymbolValues sizes_of(const NamedTensors& inputs) const;

  std::string source_;
  Target target_;
  Compilation compilation_;
};

}  // namespace braze::explain
