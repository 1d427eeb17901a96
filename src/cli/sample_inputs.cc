#include "cli/sample_inputs.h"

#include <algorithm>
#include <array>
#include <random>
#include <set>

#include "frontend/builder/builder.h"
#include "ir/dtype.h"

namespace braze {
namespace {

/// The sizes to give symbolic dimensions, where their ranges allow.
struct Preference {
  int64_t batch;
  int64_t other;
};

/// Odd sizes come first, as they run both the body and the tail of a vector loop. The rest suit
/// models that need sizes to be divisible, or equal.
constexpr std::array<Preference, 4> kPreferences{{{3, 37}, {4, 48}, {32, 32}, {1, 1}}};

/// Gives each of a model's symbols a size.
class SampleSizes {
 public:
  explicit SampleSizes(const Builder& builder) : facts_(builder.facts()) {
    for (const Port& input : builder.graph().inputs) {
      const Shape shape = facts_.resolve(builder.graph()[input.node].shape);
      if (shape.size() > 1 && as_atom(shape[0])) batch_symbols_.insert(as_atom(shape[0])->name);
    }
    // If no preference meets the model's requirements, the run will say what they are.
    for (const Preference& preference : kPreferences) {
      preference_ = preference;
      if (satisfies(facts_.requirements()) && satisfies(builder.graph().requirements)) break;
    }
  }

  [[nodiscard]] std::vector<int64_t> of(const Shape& shape) const {
    std::vector<int64_t> sizes;
    for (const Dim& dim : shape) sizes.push_back(value_of(dim));
    return sizes;
  }

 private:
  [[nodiscard]] bool satisfies(const std::vector<Requirement>& requirements) const {
    return std::ranges::all_of(requirements, [&](const Requirement& requirement) {
      return !facts_.is_known_by(requirement.slack, 0) || value_of(requirement.slack) >= 0;
    });
  }

  [[nodiscard]] int64_t value_of(const Index& index) const {
    return evaluate(facts_.resolve(index), [&](const Atom& symbol) {
      const bool is_batch = batch_symbols_.contains(symbol.name);
      return std::clamp(is_batch ? preference_.batch : preference_.other, symbol.interval.min,
                        symbol.interval.max);
    });
  }

  const SizeFacts& facts_;
  std::set<std::string> batch_symbols_;
  Preference preference_{};
};

/// For each node, whether the divisor of an integer division depends on it.
std::vector<bool> find_divisors(const Graph& graph) {
  std::vector<bool> reaches(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    if ((node.op == Op::Div || node.op == Op::Rem) && is_integer(node.dtype)) {
      reaches[node.operands[1]] = true;
    }
    if (!reaches[id]) continue;
    for (const NodeId operand : node.operands) reaches[operand] = true;
  }
  return reaches;
}

void fill(Tensor& tensor, bool is_divisor, std::mt19937& random) {
  if (is_float(tensor.dtype())) {
    std::normal_distribution normal;
    for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_real(i, normal(random));
  } else {
    std::uniform_int_distribution small(is_divisor ? 1 : 0, is_divisor ? 3 : 1);
    for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_integer(i, small(random));
  }
}

}  // namespace

NamedTensors sample_inputs(const Model& model) {
  const Builder& builder = Builder::of(model);
  const Graph& graph = builder.graph();
  const SampleSizes sizes(builder);
  const std::vector<bool> reaches_divisor = find_divisors(graph);

  std::mt19937 random(1);
  NamedTensors inputs;
  for (const auto& [name, node, _] : graph.inputs) {
    Tensor tensor(graph[node].dtype, sizes.of(graph[node].shape));
    fill(tensor, reaches_divisor[node], random);
    inputs.emplace(name, std::move(tensor));
  }
  return inputs;
}

}  // namespace braze
