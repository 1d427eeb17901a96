#pragma once

// Parses and verifies an artifact's file, without loading any of its code.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace braze::runtime {

/// What an artifact holds for one target.
struct TargetSections {
  std::span<const std::byte> code;
  std::span<const std::byte> weights;
};

struct ParsedArtifact {
  uint64_t version;
  /// At least one target, the most preferred last.
  std::vector<TargetSections> targets;
};

/// The number of bytes that `format_version` needs from each end of a file.
inline constexpr size_t kEndBytes = 16;

/// The format version of a file, given its first and last bytes. Fails if the file is not an
/// artifact, or if this runtime does not read that version.
uint64_t format_version(std::span<const std::byte> start, std::span<const std::byte> end);

/// Finds each target's code and weights within `file`. Fails if the layout or a hash shows damage.
ParsedArtifact parse_artifact(std::span<const std::byte> file);

}  // namespace braze::runtime
