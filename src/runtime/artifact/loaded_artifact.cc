#include "runtime/artifact/loaded_artifact.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "runtime/artifact/format.h"
#include "runtime/cuda/kernels.h"
#include "runtime/failure.h"
#include "runtime/host.h"

namespace braze::runtime {
namespace {

std::string missing_cpu_features(const braze_descriptor& descriptor) {
  std::string missing;
  for (std::string_view rest = descriptor.features; !rest.empty();) {
    const std::string_view feature = rest.substr(0, rest.find(','));
    if (!cpu_has(feature)) missing += concat(missing.empty() ? "" : ", ", feature);
    rest.remove_prefix(std::min(rest.size(), feature.size() + 1));
  }
  return missing;
}

/// Why this CPU or this runtime cannot run the code, or empty if they can. Ignores CUDA cards.
std::string obstacle_to(const braze_descriptor& descriptor) {
  // This runtime has just one of the capabilities that the format has room for.
  const std::string_view needs = descriptor.needs != nullptr ? descriptor.needs : "";
  if (!needs.empty() && needs != BRAZE_NEEDS_DYNAMIC_SHARED_MEMORY) {
    return concat("it needs '", descriptor.needs,
                  "', which this runtime lacks: use the runtime that came with its compiler");
  }
  const std::string missing = missing_cpu_features(descriptor);
  if (missing.empty()) return "";
  return concat("compiled for ", descriptor.target, ", but this CPU lacks ", missing);
}

bool runs_here(const braze_descriptor& descriptor) {
  return obstacle_to(descriptor).empty() &&
         (descriptor.cuda == nullptr || cuda::first_card_runs(*descriptor.cuda));
}

}  // namespace

// An artifact's code has no initialisers, so it is safe to load before its CPU features are known.
LoadedArtifact::LoadedArtifact(ArtifactBytes file) : file_(std::move(file)) {
  const auto [version, targets] = parse_artifact(file_.bytes());
  // Target 0 is the last resort. If it is for CUDA, it loads without a card and needs one to run.
  for (size_t i = targets.size(); i-- > 0;) {
    weights_ = targets[i].weights;
    descriptor_.emplace(code_.emplace(targets[i].code).symbol(BRAZE_DESCRIPTOR_SYMBOL), version);
    if (i > 0 && runs_here(descriptor())) return;
  }
  if (const std::string obstacle = obstacle_to(descriptor()); !obstacle.empty())
    fail(BRAZE_BAD_ARTIFACT, obstacle);
}

}  // namespace braze::runtime
