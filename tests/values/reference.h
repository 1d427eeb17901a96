#pragma once

// Comparing compiled models with the reference interpreter.

#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "braze/compiler.h"
#include "braze/executable.h"
#include "ir/dtype.h"
#include "ir/graph/graph.h"

namespace braze::test {

/// The targets to test, with the usual one first. Each test program defines this and the two
/// functions below for its own machine.
const std::vector<std::string>& targets();
/// How many random graphs the test program tries in a full run.
int random_graph_count();

using Runner = std::function<Executable::Outputs(const NamedTensors&)>;
/// Loads an artifact wherever the test program runs its code, which may be an emulator.
Runner load(const Artifact& artifact);
Runner load_in_this_process(const Artifact& artifact);

using Random = std::mt19937_64;
/// The size of each named dimension.
using Sizes = std::map<std::string, int64_t>;

int64_t size_at(const Dim& dim, const Sizes& sizes);
std::vector<int64_t> shape_at(const Shape& shape, const Sizes& sizes);

/// Whole numbers from `low` to `high`, converted to `dtype`.
Tensor random_integers(DType dtype, const std::vector<int64_t>& shape, int64_t low, int64_t high,
                       Random& random);
/// Floats between -2 and 2, or integers and bools with every bit random.
Tensor random_tensor(DType dtype, const std::vector<int64_t>& shape, Random& random);

/// The gap between neighbouring values of a float type, at `value`.
double ulp(DType dtype, double value);

/// How far a float may be from the reference: the sum of these. Other dtypes must be equal, and
/// NaN and the infinities must be in the same places.
struct Tolerance {
  double ulps = 0;
  /// A fraction of the tensor's largest finite value.
  double relative = 0;
  double absolute = 0;
};

/// A model compiled once, to be checked at many shapes.
///
///   const CompiledModel compiled(model);
///   EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"N", 7}}), {.relative = 1e-5}));
class CompiledModel {
 public:
  explicit CompiledModel(const Model& model, const std::string& target = targets()[0],
                         const std::string& schedules = "", Precision precision = Precision::Exact);

  [[nodiscard]] const Artifact& artifact() const { return artifact_; }
  [[nodiscard]] NamedTensors random_inputs(const Sizes& sizes) const;
  [[nodiscard]] Executable::Outputs run(const NamedTensors& inputs) const { return run_(inputs); }
  /// Whether every output is what the interpreter gives for the graph as it was built.
  [[nodiscard]] testing::AssertionResult agrees(const NamedTensors& inputs,
                                                Tolerance tolerance = {}) const;

 private:
  Graph graph_;
  std::string target_;
  Artifact artifact_;
  Runner run_;
};

/// The kernels of an attention whose queries and keys have unbounded counts of their own. A CPU
/// cuts the keys of few queries into pieces, which a second kernel folds.
inline size_t attention_kernels(const std::string& target) {
  return target.starts_with("cuda") ? 1 : 2;
}

}  // namespace braze::test
