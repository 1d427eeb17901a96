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

/// The names in the comma-separated `list` that are not `available`, as a list for a message.
std::string missing_from(std::string_view list, bool (*is_available)(std::string_view)) {
  std::string missing;
  while (!list.empty()) {
    const std::string_view name = list.substr(0, list.find(','));
    if (!is_available(name)) missing += concat(missing.empty() ? "" : ", ", name);
    list.remove_prefix(std::min(list.size(), name.size() + 1));
  }
  return missing;
}

bool runtime_has(std::string_view need) {
  return need == BRAZE_NEEDS_DYNAMIC_SHARED_MEMORY || need == BRAZE_NEEDS_HOST_PROGRAM ||
         need == BRAZE_NEEDS_GROWING_ALIASES || need == BRAZE_NEEDS_LAUNCH_QUEUE;
}

/// Why this CPU or this runtime cannot run the code, or empty if they can. Ignores CUDA cards.
std::string obstacle_to(const braze_descriptor& descriptor) {
  const std::string unmet =
      missing_from(descriptor.needs != nullptr ? descriptor.needs : "", runtime_has);
  if (!unmet.empty()) {
    return concat("it needs '", unmet,
                  "', which this runtime lacks: use the runtime that came with its compiler");
  }
  const std::string missing = missing_from(descriptor.features, cpu_has);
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
