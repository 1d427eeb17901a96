#include "driver/awkward_inputs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "ir/dtype.h"

namespace braze {
namespace {

Tensor copy_of(const Tensor& tensor) {
  Tensor copy(tensor.dtype(), tensor.shape());
  std::ranges::copy(tensor.bytes(), copy.bytes().begin());
  return copy;
}

/// The constants that an elementwise op combines directly with `input`, as 255 in `x / 255`.
std::vector<double> numbers_beside(const Graph& graph, NodeId input) {
  constexpr double kLargest = 1e4;
  const auto is_input = [&](NodeId id) { return skip_views(graph, id) == input; };
  std::vector<double> numbers;
  for (const Node& node : graph.nodes) {
    if (!is_elementwise(node.op) || std::ranges::none_of(node.operands, is_input)) continue;
    for (const NodeId operand : node.operands) {
      const auto number = uniform_value(graph, operand);
      if (number && std::abs(*number) <= kLargest) numbers.push_back(*number);
    }
  }
  return numbers;
}

/// Whether `element` is to be zero. The zeros are the middle third of each row, and the last row.
bool is_in_zeros(const Tensor& tensor, int64_t element) {
  if (tensor.shape().empty()) return false;
  const int64_t length = tensor.shape().back();
  const bool is_last_row = tensor.size() > length && element >= tensor.size() - length;
  return is_last_row || element % length * 3 / length == 1;
}

void add_ties(Tensor& tensor, const std::vector<double>& numbers) {
  // Every input uses the same seed, so that some elements are equal across inputs.
  std::mt19937 random(1);
  std::normal_distribution normal;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const auto draw = random();
    const double shared = normal(random);
    if (is_in_zeros(tensor, i)) {
      tensor.set_real(i, 0);
    } else if (draw % 4 == 0) {
      tensor.set_real(i, shared);
    } else if (draw % 4 == 1 && i > 0) {
      tensor.set_real(i, tensor.real(i - 1));
    } else if (draw % 4 == 2 && !numbers.empty()) {
      tensor.set_real(i, numbers[draw / 4 % numbers.size()]);
    }
  }
}

}  // namespace

NamedTensors with_ties(const Graph& graph, const NamedTensors& ordinary) {
  NamedTensors inputs = ordinary;
  for (const auto& [name, node, _] : graph.inputs) {
    if (!is_float(graph[node].dtype)) continue;
    Tensor& tensor = inputs.at(name);
    add_ties(tensor = copy_of(tensor), numbers_beside(graph, node));
  }
  return inputs;
}

NamedTensors with_outliers(const NamedTensors& ordinary) {
  constexpr int64_t kFewestElements = 16;
  std::mt19937 random(1);
  NamedTensors inputs = ordinary;
  for (auto& [name, tensor] : inputs) {
    if (!is_float(tensor.dtype()) || tensor.size() < kFewestElements) continue;
    tensor = copy_of(tensor);
    // Each outlier goes in its own third of the tensor: its own sample, in a batch of three.
    const std::array<double, 3> outliers = {tensor.dtype() == DType::F16 ? 1e3 : 1e6, NAN,
                                            INFINITY};
    const int64_t third = tensor.size() / 3;
    std::uniform_int_distribution<int64_t> place(0, third - 1);
    for (int i = 0; i < 3; ++i) tensor.set_real(i * third + place(random), outliers[i]);
  }
  return inputs;
}

}  // namespace braze
