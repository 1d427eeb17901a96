#include "tuning/sizes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <random>

#include "braze/runtime.h"
#include "ir/diagnostics.h"
#include "ir/graph/symbols.h"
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

SymbolNames names_in(const SymbolValues& sizes) {
  SymbolNames names;
  for (const auto& [name, value] : sizes) names.insert(name);
  return names;
}

/// The first requirement that `sizes` decide, and do not meet; or null.
const Requirement* unmet_requirement(const Graph& graph, const SymbolValues& sizes) {
  const SymbolNames known = names_in(sizes);
  const auto found = std::ranges::find_if(graph.requirements, [&](const Requirement& r) {
    return mentions_only(r.slack, known) && value_at(r.slack, sizes) < 0;
  });
  return found == graph.requirements.end() ? nullptr : &*found;
}

/// Gives `symbol` a plausible value, which meets the requirements if any of a few does.
void guess(const Graph& graph, const Index& symbol, SymbolValues& sizes) {
  std::vector<int64_t> candidates = {kUsualLength, 1, 0};
  for (const auto& [name, value] : sizes) candidates.push_back(value);
  const auto [least, most] = interval_of(symbol);
  for (const int64_t value : candidates) {
    sizes[name_of(symbol)] = std::clamp(value, least, most);
    if (unmet_requirement(graph, sizes) == nullptr) return;
  }
}

/// Adds the symbols that a run of `graph` computes, as they might be in each loop's first step.
SymbolValues with_guesses(const Graph& graph, SymbolValues sizes) {
  for (const Node& node : graph.nodes) {
    for (size_t i = 0; i < node.defines.size(); ++i) {
      const std::string& name = name_of(node.defines[i]);
      if (node.op == Op::While) {
        sizes[name] = i == 0 ? 0 : value_at(node.indices[i], sizes);
      } else if (node.op != Op::If && !sizes.contains(name)) {
        guess(graph, node.defines[i], sizes);
      }
    }
    for (const auto& region : node.regions) sizes = with_guesses(*region, std::move(sizes));
    for (size_t i = 0; node.op == Op::If && i < node.defines.size(); ++i)
      sizes[name_of(node.defines[i])] = value_at(node.regions[0]->sizes[i], sizes);
  }
  return sizes;
}

/// The symbols that the inputs' shapes give.
std::vector<Index> dimensions_of(const Graph& graph) {
  std::vector<Index> symbols = symbols_of(graph);
  for (const Node& node : graph.nodes) {
    for (const Index& symbol : node.defines) std::erase(symbols, symbol);
  }
  return symbols;
}

}  // namespace

int64_t value_at(const Index& e, const SymbolValues& sizes) {
  return evaluate(e, [&](const Atom& leaf) -> int64_t {
    if (leaf.kind != AtomKind::Symbol) return 0;
    if (!sizes.contains(leaf.name)) refuse("the size '{}' is not known before a run", leaf.name);
    return sizes.at(leaf.name);
  });
}

SymbolValues sizes_in_launch(const Program& program, size_t position, SymbolValues sizes) {
  sizes.try_emplace(name_of(thread_count()), braze_get_num_threads());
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
  const Chain* chain = range_holding(program.chains, position);
  return steps_around(program.launches[position], sizes) *
         (chain != nullptr ? value_at(product(extents_of(chain->bands)), sizes) : 1);
}

int64_t steps_around(const Launch& launch, const SymbolValues& sizes) {
  int64_t steps = 1;
  for (const std::optional<Index>& length : launch.loops)
    steps *= value_at(length.value_or(1), sizes);
  return steps;
}

SymbolValues sizes_from(const Graph& graph, const InputShapes& shapes) {
  SymbolValues sizes;
  for (const auto& [name, shape] : shapes) {
    const auto input = std::ranges::find(graph.inputs, name, &Port::name);
    if (input == graph.inputs.end()) refuse("the model has no input '{}'", name);
    const Node& node = graph[input->node];
    const Shape& declared = node.defines.empty() ? node.shape : node.defines;
    bool fits = declared.size() == shape.size();
    for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
      const auto [least, most] = interval_of(declared[axis]);
      const Atom* symbol = as_atom(declared[axis]);
      fits = shape[axis] >= least && shape[axis] <= most &&
             (!symbol || symbol->kind != AtomKind::Symbol ||
              sizes.emplace(symbol->name, shape[axis]).first->second == shape[axis]);
    }
    if (!fits) {
      refuse("input '{}': [{}] does not fit {}, or its bounds, or the other inputs", name,
             fmt::join(shape, ", "), type_of(node));
    }
  }
  for (const Index& symbol : dimensions_of(graph)) {
    if (!sizes.contains(name_of(symbol))) refuse("no input gives the size '{}'", symbol);
  }
  if (const Requirement* unmet = unmet_requirement(graph, sizes)) throw Error(unmet->message);
  return with_guesses(graph, std::move(sizes));
}

std::vector<SymbolValues> sample_sizes(const Graph& graph) {
  constexpr int kDraws = 1000;
  std::map<std::string, std::vector<int64_t>> choices;
  for (const Index& symbol : dimensions_of(graph))
    choices[name_of(symbol)] = sizes_of(graph, symbol);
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
  for (SymbolValues& sample : samples) sample = with_guesses(graph, std::move(sample));
  return samples;
}

std::string describe(const SymbolValues& sizes) {
  std::string text;
  for (const auto& [name, size] : sizes) {
    if (!name.starts_with('$')) text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, size);
  }
  return text;
}

}  // namespace braze::tuning
