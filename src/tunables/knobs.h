#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace braze {

/// A number that a sketch leaves open to tuning. Stored records refer to knobs by name, so never
/// change what a name means.
struct Knob {
  std::string name;
  /// The default value, which the sketch derives from the target and the kernel.
  int64_t usual;
  /// The values that the tuner may try, in rising order.
  std::vector<int64_t> choices;
};

/// Values for some of a sketch's knobs.
using Settings = std::map<std::string, int64_t>;

}  // namespace braze
