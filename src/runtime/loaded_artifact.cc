#include "runtime/loaded_artifact.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "runtime/cuda/kernels.h"
#include "runtime/failure.h"
#include "runtime/format.h"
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

bool runs_here(const braze_descriptor& descriptor) {
  return descriptor.cuda ? cuda::first_card_runs(*descriptor.cuda)
                         : missing_cpu_features(descriptor).empty();
}

}  // namespace

// A shared object has no initialisers, so loading it executes none of its instructions.
LoadedArtifact::LoadedArtifact(Mapping memory, size_t size)
    : memory_(std::move(memory)), bytes_(memory_.bytes().first(size)) {
  // The first member is the last resort. If it is for CUDA, only running it needs a card.
  const std::vector<Member> members = read_members(bytes_);
  for (size_t i = members.size(); i-- > 0;) {
    weights_ = members[i].weights;
    descriptor_ = static_cast<const braze_descriptor*>(
        code_.emplace(members[i].code).symbol(BRAZE_DESCRIPTOR_SYMBOL));
    if (i > 0 && runs_here(*descriptor_)) return;
  }
  if (const std::string missing = missing_cpu_features(*descriptor_); !missing.empty()) {
    fail(BRAZE_BAD_ARTIFACT, "compiled for ", descriptor_->target, ", but this CPU lacks ",
         missing);
  }
}

}  // namespace braze::runtime
