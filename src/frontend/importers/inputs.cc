#include "frontend/importers/inputs.h"

#include <fmt/format.h>

#include "ir/diagnostics.h"

namespace braze {

Value Inputs::add(const std::string& name, DType dtype, const std::vector<Axis>& axes) {
  Shape shape;
  for (const Axis& axis : axes) {
    if (axis.size >= 0) {
      shape.emplace_back(axis.size);
    } else if (axis.name.empty()) {
      shape.push_back(symbol(fmt::format("{}.{}", name, shape.size())));
    } else {
      shape.push_back(symbol(std::string(axis.name)));
    }
  }
  return builder_.input(name, dtype, shape);
}

void Inputs::check_ranges_are_used() const {
  for (const auto& [name, range] : ranges_) {
    if (symbols_.contains(name)) continue;
    if (symbols_.empty()) refuse("there is no dimension '{}': every input size is fixed", name);
    refuse("there is no dimension '{}': the model has '{}'", name, fmt::join(symbols_, "', '"));
  }
}

Dim Inputs::symbol(const std::string& name) {
  symbols_.insert(name);
  const auto range = ranges_.find(name);
  return Dim::named(name, range == ranges_.end() ? DimRange() : range->second);
}

}  // namespace braze
