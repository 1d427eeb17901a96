#include "driver/pins.h"

#include <algorithm>

#include "frontend/passes/passes.h"
#include "ir/graph/symbols.h"

namespace braze {
namespace {

constexpr std::string_view kPrefix = "pin.";

std::string knob_of(size_t axis) { return fmt::format("{}{}", kPrefix, axis); }

Substitution values_of(const Graph& source, const Settings& plan) {
  Substitution values;
  for (size_t axis = 0; const Index& symbol : input_symbols(source)) {
    if (const auto pin = plan.find(knob_of(axis++)); pin != plan.end())
      values.emplace(name_of(symbol), pin->second);
  }
  return values;
}

}  // namespace

Settings pins_at(std::span<const int64_t> sizes) {
  Settings pins;
  for (size_t axis = 0; axis < sizes.size(); ++axis) pins[knob_of(axis)] = sizes[axis];
  return pins;
}

Settings pins_in(Settings plan) {
  std::erase_if(plan, [](const auto& setting) { return !setting.first.starts_with(kPrefix); });
  return plan;
}

Index matches_pins(const Graph& source, const Settings& pins) {
  const Substitution values = values_of(source, pins);
  Index slack = 0;
  for (const Index& symbol : input_symbols(source)) {
    if (!values.contains(name_of(symbol))) return 0;
    const int64_t size = values.at(name_of(symbol)).constant().value();
    if (const auto [least, most] = interval_of(symbol); size < least || size > most) return 0;
    slack = min(slack, equality_slack(symbol, size));
  }
  const auto is_unmet = [&](const Requirement& requirement) {
    return prove_at_most(substitute(requirement.slack, values), -1);
  };
  return std::ranges::any_of(source.requirements, is_unmet) ? 0 : max(slack + 1, 0);
}

Graph pinned(Graph source, const Settings& plan) {
  const Substitution values = values_of(source, plan);
  return values.empty() ? std::move(source) : with_sizes(std::move(source), values);
}

}  // namespace braze
