#pragma once

// Edits that keep an input's syntax valid, so that the input reaches the code behind the parser.

#include <array>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>

namespace braze::fuzz {

using Random = std::mt19937_64;

/// Changes a number or a word, or drops or repeats a line or an item of a list.
std::string mutate_text(std::string_view text, Random& random);
/// Changes, drops or repeats a field at any depth, and corrects the lengths around it.
std::string mutate_protobuf(std::string_view bytes, Random& random);

/// One of `choices`, which is not empty.
auto& pick(auto& choices, Random& random) { return choices[random() % std::size(choices)]; }

/// An integer that is small, or near the limit of some type.
inline int64_t awkward_integer(Random& random) {
  if (random() % 2 == 0) return static_cast<int64_t>(random() % 12) - 3;
  constexpr std::array kBits = {4, 6, 8, 16, 24, 31, 31, 32, 40, 62, 63, 63, 63, 63};
  const uint64_t magnitude = (uint64_t{1} << pick(kBits, random)) + random() % 3 - 1;
  return static_cast<int64_t>(random() % 4 == 0 ? -magnitude : magnitude);
}

inline double awkward_real(Random& random) {
  constexpr std::array kReals = {0.5, -0.5, 1.5, 1e-9, 1e-40, 1e19, -1e19, 3e38, 1e300, -1e300};
  return random() % 2 == 0 ? pick(kReals, random) : static_cast<double>(awkward_integer(random));
}

}  // namespace braze::fuzz
