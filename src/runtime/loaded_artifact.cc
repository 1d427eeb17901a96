#include "runtime/loaded_artifact.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "runtime/failure.h"
#include "runtime/host.h"

namespace braze::runtime {
namespace {

braze_trailer verified_trailer(std::span<const std::byte> file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  braze_trailer trailer;
  if (file.size() < sizeof trailer || !text.ends_with(BRAZE_MAGIC)) {
    fail(BRAZE_BAD_ARTIFACT, text.starts_with("\177ELF") ? "truncated, or not a braze artifact"
                                                         : "not a braze artifact");
  }
  const size_t body = file.size() - sizeof trailer;
  std::memcpy(&trailer, file.data() + body, sizeof trailer);

  if (trailer.version != BRAZE_FORMAT_VERSION) {
    fail(BRAZE_BAD_ARTIFACT, "expected format version ", BRAZE_FORMAT_VERSION, ", got ",
         trailer.version,
         ": compile the model again, or use the runtime that came with its compiler");
  }
  if (trailer.code_bytes > trailer.weights_offset || trailer.weights_offset > body ||
      trailer.weights_offset % BRAZE_WEIGHTS_ALIGNMENT != 0 ||
      trailer.weights_bytes != body - trailer.weights_offset) {
    fail(BRAZE_BAD_ARTIFACT, "damaged: its parts do not add up to its ", file.size(), " bytes");
  }
  if (XXH3_64bits(file.data(), trailer.code_bytes) != trailer.code_hash) {
    fail(BRAZE_BAD_ARTIFACT, "damaged: its code does not match its checksum");
  }
  return trailer;
}

void require_cpu_features(const braze_descriptor& descriptor) {
  std::string missing;
  for (std::string_view rest = descriptor.features; !rest.empty();) {
    const std::string_view feature = rest.substr(0, rest.find(','));
    if (!cpu_has(feature)) missing += concat(missing.empty() ? "" : ", ", feature);
    rest.remove_prefix(std::min(rest.size(), feature.size() + 1));
  }
  if (!missing.empty()) {
    fail(BRAZE_BAD_ARTIFACT, "compiled for ", descriptor.target, ", but this CPU lacks ", missing);
  }
}

}  // namespace

// The shared object has no initialisers, so loading it executes none of its instructions.
LoadedArtifact::LoadedArtifact(Mapping memory, size_t size)
    : memory_(std::move(memory)),
      bytes_(memory_.bytes().first(size)),
      trailer_(verified_trailer(bytes_)),
      code_(bytes_.first(trailer_.code_bytes)),
      descriptor_(*static_cast<const braze_descriptor*>(code_.symbol(BRAZE_DESCRIPTOR_SYMBOL))) {
  require_cpu_features(descriptor_);
}

}  // namespace braze::runtime
