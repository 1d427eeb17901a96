#include "tuning/search/model_knobs.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "driver/pipeline.h"

namespace braze::tuning {
namespace {

/// For each knob that is named after a tensor's shape, the elements of all such tensors. A layout
/// or a chain changes how those move through memory.
std::map<std::string, double> elements_by_knob(const Fused& fused, const SymbolValues& sizes) {
  std::map<std::string, double> elements;
  for (const Slot& slot : fused.program.tensors) {
    if (slot.node < 0 || slot.kind == Slot::Kind::Constant) continue;
    const Shape& shape = fused.graph[slot.node].shape;
    for (const char* kind : {"layout", "links"})
      elements[knob_name(kind, shape)] += static_cast<double>(value_at(product(shape), sizes));
  }
  return elements;
}

}  // namespace

ModelKnobs find_model_knobs(const Graph& source, Target target, const Overrule& overrule,
                            const SymbolValues& sizes) {
  ModelKnobs found;
  std::map<std::string, Knob> asked;
  target.choose = [&](const Knob& knob) {
    asked.emplace(knob.name, knob);
    if (knob.name.starts_with("merge.") && knob.usual != 0) found.overruled[knob.name] = knob.usual;
    return knob.usual;
  };
  PassLog log;
  const Fused fused = rewrite_and_fuse(source, target, overrule, log);
  const std::map<std::string, double> elements = elements_by_knob(fused, sizes);
  double largest = 0;
  for (const auto& [name, count] : elements) largest = std::max(largest, count);

  std::multimap<double, Knob, std::greater<>> ranked;
  for (const auto& [name, knob] : asked) {
    // Algorithms and instructions change the arithmetic itself, and a merge is of unknown reach.
    double reach = name.starts_with("merge.") ? largest / 4 : INFINITY;
    if (name.starts_with("layout") || name.starts_with("links"))
      reach = elements.contains(name) ? elements.at(name) : 0;
    ranked.emplace(reach, knob);
  }
  for (auto& [reach, knob] : ranked) found.knobs.push_back(std::move(knob));
  return found;
}

}  // namespace braze::tuning
