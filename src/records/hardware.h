#pragma once

#include <compare>
#include <cstdint>
#include <string>

#include "target/target.h"

namespace braze {

/// All that has to be alike for two measurements to compare.
struct Hardware {
  /// "native", or a target's name.
  std::string target;
  /// The processor's or the card's model.
  std::string machine;
  /// 0 on a GPU.
  int64_t threads = 0;

  friend auto operator<=>(const Hardware&, const Hardware&) = default;
};

std::string target_key(const Target& target);
/// What runs `target`'s code here. The machine is empty for a GPU if there is none.
Hardware local_hardware(const Target& target, int threads);

}  // namespace braze
