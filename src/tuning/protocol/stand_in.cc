#include "tuning/protocol/stand_in.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "ir/dtype.h"
#include "ir/graph/symbols.h"
#include "ir/text/graph_text.h"

namespace braze::tuning {
namespace {

/// Random values repeat with this period, and a summary reads about this many elements. It is
/// prime, so that rows do not repeat each other.
constexpr int64_t kPeriod = 65'521;

/// Whether `tensor` is a table of indices, a mask, or one value throughout. Quantised weights are
/// integers of other types, and binary ones have both signs.
bool is_structure(const Tensor& tensor) {
  constexpr double kHidingScore = -1e4;
  if (tensor.dtype() == DType::I64) return true;
  bool is_uniform = true;
  bool is_mask = true;
  for (int64_t i = 0; i < tensor.size() && (is_uniform || is_mask); ++i) {
    const double x = tensor.real(i);
    is_uniform = is_uniform && x == tensor.real(0);
    is_mask = is_mask && (x == 0 || x == 1 || (is_float(tensor.dtype()) && x <= kHidingScore));
  }
  return is_uniform || is_mask;
}

ConstantSummary summarise(const Tensor& tensor, int64_t number) {
  if (is_structure(tensor))
    return {.bytes = {tensor.elements<char>().data(), tensor.bytes().size()}};
  ConstantSummary summary{.least = INFINITY, .greatest = -INFINITY, .number = number};
  double count = 0;
  double squares = 0;
  for (int64_t i = 0; i < tensor.size(); i += tensor.size() / kPeriod + 1) {
    const double x = tensor.real(i);
    if (!std::isfinite(x)) continue;
    summary.least = std::min(summary.least, x);
    summary.greatest = std::max(summary.greatest, x);
    summary.mean += x;
    squares += x * x;
    ++count;
  }
  if (count == 0) return {.number = number};
  summary.mean /= count;
  summary.deviation = std::sqrt(std::max(squares / count - summary.mean * summary.mean, 0.0));
  return summary;
}

}  // namespace

ModelOutline outline_of(const Graph& graph) {
  ModelOutline outline{to_string(graph), {}};
  std::map<const std::byte*, int64_t> numbers;
  for_each_node(graph, [&](const Node& node) {
    if (node.op != Op::Constant || node.tensor.size() <= kMostDumpedElements) return;
    const auto known = numbers.emplace(node.tensor.bytes().data(), numbers.size()).first;
    outline.constants.push_back(summarise(node.tensor, known->second));
  });
  return outline;
}

Graph with_stand_ins(const ModelOutline& outline, bool is_shaken) {
  size_t next = 0;
  return parse_dump(outline.text, [&](Tensor& tensor) {
    const auto& [bytes, least, greatest, mean, deviation, number] = outline.constants.at(next++);
    if (bytes.size() == tensor.bytes().size()) {
      std::ranges::copy(bytes, tensor.elements<char>().begin());
      return;
    }
    // An even spread over this many deviations to each side has the same deviation.
    const double reach = std::sqrt(3.0) * deviation;
    fill_at_random(tensor, std::max(least, mean - reach), std::min(greatest, mean + reach),
                   number + 1);
    if (is_shaken) flip_last_bits(tensor);
  });
}

void fill_at_random(Tensor& tensor, double least, double greatest, uint32_t seed) {
  std::mt19937 random(seed);
  const bool is_whole = !is_float(tensor.dtype());
  std::uniform_real_distribution real(least, std::max(least, greatest));
  for (int64_t i = 0; i < std::min(tensor.size(), kPeriod); ++i)
    tensor.set_real(i, is_whole ? std::round(real(random)) : real(random));
  const std::span<std::byte> bytes = tensor.bytes();
  const size_t period = kPeriod * size_of(tensor.dtype());
  for (size_t start = period; start < bytes.size(); start += period)
    std::ranges::copy(bytes.first(std::min(period, bytes.size() - start)), &bytes[start]);
}

void flip_last_bits(Tensor& tensor) {
  for (int64_t i = 0; i < tensor.size() && is_float(tensor.dtype()); ++i)
    tensor.bytes()[i * size_of(tensor.dtype())] ^= std::byte{1};
}

}  // namespace braze::tuning
