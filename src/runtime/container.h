#pragma once

// The layout of an artifact's file. Stored artifacts depend on every line of it. Numbers are
// little-endian.
//
//   sections   each at a multiple of kSectionAlignment, with zeros between them
//   table      a Section for each, in the file's order, straight after the last
//   Trailer
//
// A file holds 1 to kMostTargets targets, the most preferred last. Each has one code section: an
// ELF shared object, as descriptor.h describes. The first code section starts the file, so that
// binutils can read it.

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace braze::container {

inline constexpr uint64_t kVersion = 3;
inline constexpr std::array kMagic = {'B', 'R', 'A', 'Z', 'E', 'A', 'R', 'T'};
inline constexpr uint64_t kSectionAlignment = 4096;
inline constexpr size_t kMostTargets = 64;

inline uint64_t hash_of(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

struct Section {
  /// A reader verifies a section of a kind that it does not know, and otherwise ignores it.
  enum class Kind : uint64_t {
    Code = 1,
    /// A target's kernels take one pointer, to the first of its weights sections, and may read up
    /// to the end of the last. This lets targets share some sections and not others.
    Weights = 2,
  };

  Kind kind;
  /// Bit `i` is set if target `i` uses this section.
  uint64_t targets;
  uint64_t offset;
  uint64_t bytes;
  uint64_t hash;
};

/// The last bytes of an artifact's file, in every version of the format.
struct Ending {
  uint64_t version = kVersion;
  std::array<char, 8> magic = kMagic;
};

struct Trailer {
  /// The size of one of the table's rows. Fields may be appended to Section.
  uint64_t section_size = sizeof(Section);
  uint64_t section_count = 0;
  /// The hash of the table and of the two fields above.
  uint64_t hash = 0;
  Ending ending = {};
};

}  // namespace braze::container
