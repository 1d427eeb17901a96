#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace braze {

/// A number that a sketch leaves open to tuning. Stored records name knobs and their values, so a
/// name keeps its meaning.
struct Knob {
  std::string name;
  /// What the machine model chooses.
  int64_t usual;
  /// In rising order.
  std::vector<int64_t> choices;
};

/// Values for some of a sketch's knobs.
using Settings = std::map<std::string, int64_t>;

}  // namespace braze
