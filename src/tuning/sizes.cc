#include "tuning/sizes.h"

#include <algorithm>
#include <random>

#include "ir/diagnostics.h"
#include "ir/kernel/estimate.h"
#include "tunables/tuning_key.h"

namespace braze::tuning {
namespace {

constexpr size_t kMostSamples = 8;
constexpr size_t kMostPerSymbol = 4;
/// These three choose the size of a symbol that has no upper bound.
constexpr int64_t kUsualLength = 128;
constexpr int64_t kMostRows = 512;
constexpr double kUsualElements = 1 << 18;

/// The size to tune an unbounded symbol at. An input's leading axis is taken for a batch: 1 if
/// another of its axes is symbolic, and otherwise enough for about kUsualElements elements.
int64_t usual_size(const Graph& graph, const Index& symbol) {
  for (const Port& input : graph.inputs) {
    const Shape& shape = graph[input.node].shape;
    if (shape.empty() || shape[0] != symbol) continue;
    const Index row = product(std::span(shape).subspan(1));
    if (!row.constant()) return 1;
    return std::clamp<int64_t>(static_cast<int64_t>(kUsualElements / std::max(estimate(row), 1.0)),
                               1, kMostRows);
  }
  return kUsualLength;
}

std::vector<int64_t> sizes_of(const Graph& graph, const Index& symbol) {
  const auto [least, most] = interval_of(symbol);
  if (most == Interval::kNoMax) return {std::max(usual_size(graph, symbol), least)};
  std::vector<int64_t> sizes;
  for (int64_t top = most; top >= least && sizes.size() < kMostPerSymbol;) {
    const int64_t start = bucket_start(top);
    sizes.push_back(std::clamp(start == 0 ? 1 : start + std::min(start, top - start), least, top));
    top = start - 1;
  }
  return sizes;
}

const Requirement* unmet_requirement(const Graph& graph, const SymbolValues& sizes) {
  const auto found = std::ranges::find_if(
      graph.requirements, [&](const Requirement& r) { return value_at(r.slack, sizes) < 0; });
  return found == graph.requirements.end() ? nullptr : &*found;
}

}  // namespace

int64_t value_at(const Index& e, const SymbolValues& sizes) {
  return evaluate(
      e, [&](const Atom& leaf) { return leaf.kind == AtomKind::Symbol ? sizes.at(leaf.name) : 0; });
}

SymbolValues sizes_in_launch(const Program& program, size_t position, SymbolValues sizes) {
  const Chain* chain = range_holding(program.chains, position);
  if (chain == nullptr) return sizes;
  for (const auto& [symbol, value] : chain->definitions)
    sizes[name_of(symbol)] = value_at(value, sizes);
  const Launch& launch = program.launches[position];
  for (size_t i = 0; i < launch.sizes.size(); ++i)
    sizes[name_of(program.kernels[launch.kernel].sizes[i])] =
        value_at(launch.sizes[i].value, sizes);
  return sizes;
}

int64_t repeats_of(const Program& program, size_t position, const SymbolValues& sizes) {
  if (const Chain* chain = range_holding(program.chains, position))
    return value_at(product(extents_of(chain->bands)), sizes);
  const Repetition* loop = range_holding(program.repetitions, position);
  return loop != nullptr ? value_at(extent_of(loop->step), sizes) : 1;
}

SymbolValues sizes_from(const Graph& graph, const InputShapes& shapes) {
  SymbolValues sizes;
  for (const auto& [name, shape] : shapes) {
    const auto input = std::ranges::find(graph.inputs, name, &Port::name);
    if (input == graph.inputs.end()) refuse("the model has no input '{}'", name);
    const Node& node = graph[input->node];
    bool fits = node.shape.size() == shape.size();
    for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
      const auto [least, most] = interval_of(node.shape[axis]);
      const Atom* symbol = as_atom(node.shape[axis]);
      fits = shape[axis] >= least && shape[axis] <= most &&
             (!symbol || symbol->kind != AtomKind::Symbol ||
              sizes.emplace(symbol->name, shape[axis]).first->second == shape[axis]);
    }
    if (!fits) {
      refuse("input '{}': [{}] does not fit {}, or its bounds, or the other inputs", name,
             fmt::join(shape, ", "), type_of(node));
    }
  }
  for (const Index& symbol : symbols_of(graph)) {
    if (!sizes.contains(name_of(symbol))) refuse("no input gives the size '{}'", symbol);
  }
  if (const Requirement* unmet = unmet_requirement(graph, sizes)) throw Error(unmet->message);
  return sizes;
}

std::vector<SymbolValues> sample_sizes(const Graph& graph) {
  constexpr int kDraws = 1000;
  std::map<std::string, std::vector<int64_t>> choices;
  for (const Index& symbol : symbols_of(graph)) choices[name_of(symbol)] = sizes_of(graph, symbol);
  std::mt19937 random(1);
  std::vector<SymbolValues> samples;
  SymbolValues sizes;
  for (int draw = 0; draw < kDraws && samples.size() < kMostSamples; ++draw) {
    for (const auto& [name, values] : choices) sizes[name] = values[random() % values.size()];
    if (std::ranges::count(samples, sizes) == 0 && !unmet_requirement(graph, sizes))
      samples.push_back(sizes);
  }
  if (samples.empty()) {
    refuse("{}, which {} does not meet: give inputs to tune for",
           unmet_requirement(graph, sizes)->message, describe(sizes));
  }
  std::ranges::sort(samples);
  return samples;
}

std::string describe(const SymbolValues& sizes) {
  std::string text;
  for (const auto& [name, size] : sizes)
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, size);
  return text;
}

}  // namespace braze::tuning
