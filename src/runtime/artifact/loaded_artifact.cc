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

/// Why the code cannot be used here, card or no card. Empty if it can.
std::string obstacle_to(const braze_descriptor& descriptor) {
  // This runtime has none of the capabilities that the format has room for.
  if (descriptor.needs != nullptr && *descriptor.needs != '\0') {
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

// A shared object has no initialisers, so loading it executes none of its instructions.
LoadedArtifact::LoadedArtifact(Image image) : image_(std::move(image)) {
  const auto [version, members] = read_contents(image_.bytes());
  // The first member is the last resort. If it is for CUDA, only running it needs a card.
  for (size_t i = members.size(); i-- > 0;) {
    weights_ = members[i].weights;
    descriptor_.emplace(code_.emplace(members[i].code).symbol(BRAZE_DESCRIPTOR_SYMBOL), version);
    if (i > 0 && runs_here(descriptor())) return;
  }
  if (const std::string obstacle = obstacle_to(descriptor()); !obstacle.empty())
    fail(BRAZE_BAD_ARTIFACT, obstacle);
}

}  // namespace braze::runtime
