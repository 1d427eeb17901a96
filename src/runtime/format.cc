#include "runtime/format.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstring>
#include <string_view>

#include "runtime/descriptor.h"
#include "runtime/failure.h"

namespace braze::runtime {
namespace {

using Bytes = std::span<const std::byte>;

/// The version and the magic.
constexpr size_t kEndBytes = sizeof(braze_trailer) - offsetof(braze_trailer, version);

braze_trailer trailer_of(Bytes file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  braze_trailer trailer;
  if (file.size() < sizeof trailer || !text.ends_with(BRAZE_MAGIC)) {
    const bool starts_well = text.starts_with("\177ELF") || text.starts_with(BRAZE_MAGIC);
    fail(BRAZE_BAD_ARTIFACT,
         starts_well ? "truncated, or not a braze artifact" : "not a braze artifact");
  }
  std::memcpy(&trailer, file.last(sizeof trailer).data(), sizeof trailer);
  return trailer;
}

void require_sizes(bool add_up, Bytes file) {
  if (!add_up)
    fail(BRAZE_BAD_ARTIFACT, "damaged: its parts do not add up to its ", file.size(), " bytes");
}

Member read_member(Bytes file) {
  const braze_trailer trailer = trailer_of(file);
  if (trailer.version != BRAZE_FORMAT_VERSION) {
    fail(BRAZE_BAD_ARTIFACT, "expected format version ", BRAZE_FORMAT_VERSION, " or ",
         BRAZE_BUNDLE_VERSION, ", got ", trailer.version,
         ": compile the model again, or use the runtime that came with its compiler");
  }
  const size_t body = file.size() - sizeof trailer;
  require_sizes(trailer.code_bytes <= trailer.weights_offset && trailer.weights_offset <= body &&
                    trailer.weights_offset % BRAZE_WEIGHTS_ALIGNMENT == 0 &&
                    trailer.weights_bytes == body - trailer.weights_offset,
                file);
  if (XXH3_64bits(file.data(), trailer.code_bytes) != trailer.code_hash) {
    fail(BRAZE_BAD_ARTIFACT, "damaged: its code does not match its checksum");
  }
  return {file.first(trailer.code_bytes),
          file.subspan(trailer.weights_offset, trailer.weights_bytes)};
}

}  // namespace

std::vector<Member> read_members(Bytes file) {
  if (trailer_of(file).version != BRAZE_BUNDLE_VERSION) return {read_member(file)};
  braze_bundle bundle;
  require_sizes(file.size() >= sizeof bundle + kEndBytes, file);
  std::memcpy(&bundle, file.data(), sizeof bundle);
  require_sizes(bundle.count >= 1 && bundle.count <= BRAZE_MOST_MEMBERS, file);

  const size_t body = file.size() - kEndBytes;
  std::vector<Member> members;
  uint64_t end = sizeof bundle;
  for (const auto& [offset, bytes] : std::span(bundle.members).first(bundle.count)) {
    require_sizes(offset >= end && offset <= body && bytes <= body - offset &&
                      offset % BRAZE_WEIGHTS_ALIGNMENT == 0,
                  file);
    members.push_back(read_member(file.subspan(offset, bytes)));
    end = offset + bytes;
  }
  require_sizes(end == body, file);
  return members;
}

}  // namespace braze::runtime
