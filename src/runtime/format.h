#pragma once

// Reading an artifact's file, with none of its code loaded.

#include <cstddef>
#include <span>
#include <vector>

namespace braze::runtime {

/// What an artifact holds for one target.
struct Member {
  std::span<const std::byte> code;
  std::span<const std::byte> weights;
};

/// At least one, the most preferred last. Fails unless all of `file` is whole and of a known
/// format.
std::vector<Member> read_members(std::span<const std::byte> file);

}  // namespace braze::runtime
