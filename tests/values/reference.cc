#include "values/reference.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "frontend/passes/passes.h"
#include "ir/dtype.h"
#include "ir/interpreter/interpreter.h"
#include "values/difference.h"

namespace braze::test {

int64_t size_at(const Dim& dim, const Sizes& sizes) {
  return evaluate(dim, [&](const Atom& symbol) { return sizes.at(symbol.name); });
}

std::vector<int64_t> shape_at(const Shape& shape, const Sizes& sizes) {
  std::vector<int64_t> result;
  for (const Dim& dim : shape) result.push_back(size_at(dim, sizes));
  return result;
}

Tensor random_integers(DType dtype, const std::vector<int64_t>& shape, int64_t low, int64_t high,
                       Random& random) {
  Tensor tensor(dtype, shape);
  std::uniform_int_distribution<int64_t> values(low, high);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_integer(i, values(random));
  return tensor;
}

Tensor random_tensor(DType dtype, const std::vector<int64_t>& shape, Random& random) {
  if (dtype == DType::Bool) return random_integers(dtype, shape, 0, 1, random);
  if (is_integer(dtype)) return random_integers(dtype, shape, INT64_MIN, INT64_MAX, random);
  Tensor tensor(dtype, shape);
  std::uniform_real_distribution<double> values(-2, 2);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_real(i, values(random));
  return tensor;
}

double ulp(DType dtype, double value) {
  const auto gap = [&](int fraction_bits, int min_exponent) {
    return std::ldexp(1, std::max(std::ilogb(value), min_exponent) - fraction_bits);
  };
  switch (dtype) {
    case DType::F16:
      return gap(10, -14);
    case DType::BF16:
      return gap(7, -126);
    case DType::F32:
      return gap(23, -126);
    default:
      return gap(52, -1022);
  }
}

Runner load_in_this_process(const Artifact& artifact) {
  return std::bind_front(&Executable::run, Executable::load(artifact.bytes()));
}

CompiledModel::CompiledModel(const Model& model, const std::string& target,
                             const std::string& schedules, Precision precision)
    : graph_(infer_shapes(Builder::of(model))),
      target_(target),
      artifact_(compile(model, {.target = target, .schedules = schedules, .precision = precision})),
      run_(load(artifact_)) {}

NamedTensors CompiledModel::random_inputs(const Sizes& sizes) const {
  Random random;
  NamedTensors inputs;
  for (const auto& [name, id, _] : graph_.inputs) {
    inputs[name] = random_tensor(graph_[id].dtype, shape_at(graph_[id].shape, sizes), random);
  }
  return inputs;
}

testing::AssertionResult CompiledModel::agrees(const NamedTensors& inputs,
                                               Tolerance tolerance) const {
  std::vector<NodeId> wanted;
  wanted.reserve(graph_.outputs.size());
  for (const Port& output : graph_.outputs) wanted.push_back(output.node);
  const std::vector<Tensor> expected = interpret(graph_, inputs, wanted, Floats::Declared);
  const Executable::Outputs actual = run(inputs);

  std::string report;
  for (size_t i = 0; i < expected.size(); ++i) {
    const auto& [name, tensor] = actual.at(i);
    const std::string difference = first_difference(tensor, expected[i], tolerance);
    if (!difference.empty()) report += fmt::format("\noutput '{}' {}", name, difference);
  }
  if (report.empty()) return testing::AssertionSuccess();
  for (const auto& [name, tensor] : inputs) {
    report += fmt::format("\ninput '{}' was {}", name, type_of(tensor));
  }
  return testing::AssertionFailure() << "on " << target_ << report;
}

}  // namespace braze::test
