#pragma once

#include <compare>
#include <cstdint>
#include <string>

#include "target/target.h"

namespace braze {

/// Where a measurement was made. Two measurements are comparable only if their Hardware is equal.
struct Hardware {
  /// "native", or a target's name.
  std::string target;
  /// The processor's or the card's model.
  std::string machine;
  /// The number of CPU threads, or 0 for a GPU.
  int64_t threads = 0;

  friend auto operator<=>(const Hardware&, const Hardware&) = default;
};

/// The value of `Hardware::target` for `target`.
std::string target_key(const Target& target);
/// This machine's Hardware for `target`. `machine` is empty for a GPU target if there is no card.
Hardware local_hardware(const Target& target, int threads);

}  // namespace braze
