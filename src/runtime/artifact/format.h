#pragma once

// Reading an artifact's file, with none of its code loaded.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace braze::runtime {

/// What an artifact holds for one target.
struct Member {
  std::span<const std::byte> code;
  std::span<const std::byte> weights;
};

struct Contents {
  uint64_t version;
  /// At least one, the most preferred last.
  std::vector<Member> members;
};

/// How much of each end of a file `format_version` looks at.
inline constexpr size_t kEndBytes = 16;

/// Fails unless a file that starts and ends so is an artifact of a format that this runtime reads.
uint64_t format_version(std::span<const std::byte> start, std::span<const std::byte> end);

/// Fails unless all of `file` is whole, as far as its format has hashes to tell.
Contents read_contents(std::span<const std::byte> file);

}  // namespace braze::runtime
