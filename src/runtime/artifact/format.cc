#include "runtime/artifact/format.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

#include "runtime/container.h"
#include "runtime/failure.h"

namespace braze::runtime {
namespace {

using container::Ending;
using container::hash_of;
using container::kMostTargets;
using container::kSectionAlignment;
using container::Section;
using container::Trailer;
using Bytes = std::span<const std::byte>;

static_assert(kEndBytes == sizeof(Ending));

void require_sizes(bool add_up) {
  if (!add_up) fail(BRAZE_BAD_ARTIFACT, "damaged: its parts do not add up to its size");
}

void require_hash(Bytes bytes, uint64_t hash, const char* mismatch) {
  if (hash_of(bytes) != hash) fail(BRAZE_BAD_ARTIFACT, "damaged: ", mismatch);
}

Bytes part_of(Bytes whole, uint64_t offset, uint64_t bytes) {
  require_sizes(offset <= whole.size() && bytes <= whole.size() - offset);
  return whole.subspan(offset, bytes);
}

template <typename Record>
Record record_at(Bytes bytes, uint64_t offset) {
  Record record;
  std::memcpy(&record, part_of(bytes, offset, sizeof record).data(), sizeof record);
  return record;
}

template <typename Record>
Record last_record(Bytes bytes) {
  return record_at<Record>(bytes, bytes.size() - sizeof(Record));
}

const char* mismatch_of(Section::Kind kind) {
  if (kind == Section::Kind::Code) return "its code does not match its checksum";
  if (kind == Section::Kind::Weights) return "its weights do not match their checksum";
  return "one of its sections does not match its checksum";
}

/// Reads the table of sections, and verifies every byte of `file`: by a hash, or as zero padding.
std::vector<Section> verified_sections(Bytes file) {
  const auto trailer = last_record<Trailer>(file);
  const size_t room = file.size() - sizeof trailer;
  require_sizes(trailer.section_size >= sizeof(Section) &&
                trailer.section_count <= room / trailer.section_size);
  const size_t table_bytes = trailer.section_count * trailer.section_size;
  const Bytes body = file.first(room - table_bytes);
  const Bytes table = file.subspan(body.size(), table_bytes + offsetof(Trailer, hash));
  require_hash(table, trailer.hash, "its table of sections does not match its checksum");

  std::vector<Section> sections;
  uint64_t end = 0;
  for (size_t row = 0; row < table_bytes; row += trailer.section_size) {
    const Section& section = sections.emplace_back(record_at<Section>(table, row));
    require_sizes(section.offset >= end && section.offset % kSectionAlignment == 0);
    require_hash(part_of(body, section.offset, section.bytes), section.hash,
                 mismatch_of(section.kind));
    const Bytes padding = body.subspan(end, section.offset - end);
    if (std::ranges::any_of(padding, [](std::byte byte) { return byte != std::byte{0}; }))
      fail(BRAZE_BAD_ARTIFACT, "damaged: the padding between its sections is not zeros");
    end = section.offset + section.bytes;
  }
  require_sizes(end == body.size());
  return sections;
}

std::vector<TargetSections> read_format_3(Bytes file) {
  const std::vector<Section> sections = verified_sections(file);
  uint64_t target_mask = 0;
  for (const Section& section : sections) target_mask |= section.targets;
  std::vector<TargetSections> targets(std::max<size_t>(std::bit_width(target_mask), 1));
  for (size_t i = 0; i < targets.size(); ++i) {
    auto& [code, weights] = targets[i];
    int code_sections = 0;
    for (const Section& section : sections) {
      if ((section.targets >> i & 1) == 0) continue;
      const Bytes bytes = file.subspan(section.offset, section.bytes);
      if (section.kind == Section::Kind::Code) {
        if (!std::has_single_bit(section.targets))
          fail(BRAZE_BAD_ARTIFACT, "damaged: two targets have the same section of code");
        code = bytes;
        ++code_sections;
      } else if (section.kind == Section::Kind::Weights) {
        weights = weights.empty() ? bytes : Bytes(weights.data(), bytes.data() + bytes.size());
      }
    }
    if (code_sections != 1)
      fail(BRAZE_BAD_ARTIFACT, "damaged: target ", i, " has ", code_sections, " sections of code");
  }
  return targets;
}

/// Format 1 is the code, padding, the weights and a trailer. The weights have no hash.
TargetSections read_format_1(Bytes file) {
  struct OldTrailer {
    uint64_t code_bytes, code_hash, weights_offset, weights_bytes;
    Ending ending;
  };
  const auto [code_bytes, code_hash, offset, bytes, ending] = last_record<OldTrailer>(file);
  const Bytes body = file.first(file.size() - sizeof(OldTrailer));
  const TargetSections target = {part_of(body, 0, code_bytes), part_of(body, offset, bytes)};
  require_sizes(ending.version == 1 && ending.magic == container::kMagic && code_bytes <= offset &&
                offset % kSectionAlignment == 0 && offset + bytes == body.size());
  require_hash(target.code, code_hash, mismatch_of(Section::Kind::Code));
  return target;
}

/// Format 2 is a directory, a whole file of format 1 for each target, and an Ending.
std::vector<TargetSections> read_format_2(Bytes file) {
  struct FileRange {
    uint64_t offset, bytes;
  };
  struct TargetDirectory {
    std::array<char, 8> magic;
    uint64_t count;
    std::array<FileRange, kMostTargets> ranges;
  };
  const Bytes body = file.first(file.size() - sizeof(Ending));
  const auto directory = record_at<TargetDirectory>(body, 0);
  require_sizes(directory.count >= 1 && directory.count <= kMostTargets);
  std::vector<TargetSections> targets;
  uint64_t end = sizeof directory;
  for (const auto& [offset, bytes] : std::span(directory.ranges).first(directory.count)) {
    require_sizes(offset >= end && offset % kSectionAlignment == 0);
    targets.push_back(read_format_1(part_of(body, offset, bytes)));
    end = offset + bytes;
  }
  require_sizes(end == body.size());
  return targets;
}

}  // namespace

uint64_t format_version(Bytes start, Bytes end) {
  if (end.size() < sizeof(Ending) || last_record<Ending>(end).magic != container::kMagic) {
    const std::string_view text(reinterpret_cast<const char*>(start.data()), start.size());
    const std::string_view magic(container::kMagic.data(), container::kMagic.size());
    const bool starts_well = text.starts_with("\177ELF") || text.starts_with(magic);
    fail(BRAZE_BAD_ARTIFACT,
         starts_well ? "truncated, or not a braze artifact" : "not a braze artifact");
  }
  const uint64_t version = last_record<Ending>(end).version;
  if (version < 1 || version > container::kVersion) {
    fail(BRAZE_BAD_ARTIFACT, "expected format version 1 to ", container::kVersion, ", got ",
         version, ": compile the model again, or use the runtime that came with its compiler");
  }
  return version;
}

ParsedArtifact parse_artifact(Bytes file) {
  const uint64_t version = format_version(file, file);
  if (version == 1) return {version, {read_format_1(file)}};
  return {version, version == 2 ? read_format_2(file) : read_format_3(file)};
}

}  // namespace braze::runtime
