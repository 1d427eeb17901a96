#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "braze/dim.h"

namespace braze {

/// A number that a sketch, a graph pass or fusion leaves open to tuning. Stored records refer to
/// knobs by name, so never change what a name means.
struct Knob {
  std::string name;
  /// The default value, which a rule or the cost model gives.
  int64_t usual;
  /// The values that the tuner may try, in rising order.
  std::vector<int64_t> choices;
};

/// Values for some knobs.
using Settings = std::map<std::string, int64_t>;

/// Gives a knob its value. These knobs belong to a whole model, because they change how its tensors
/// lie in memory, or what its kernels are. Layers of the same sizes share a knob.
using Chooser = std::function<int64_t(const Knob&)>;

/// A knob's name, such as "layout.nx96xnxn": `kind`, and then the fixed ones of `sizes`.
std::string knob_name(std::string_view kind, const Shape& sizes);

}  // namespace braze
