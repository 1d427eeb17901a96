#include "frontend/autodiff/two_passes.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "braze/grad.h"
#include "frontend/autodiff/min_cut.h"
#include "frontend/builder/private_primitives.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "frontend/passes/passes.h"
#include "ir/interpreter/interpreter.h"

namespace braze {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

NamedTensors outputs_of(const Graph& graph, const NamedTensors& available) {
  NamedTensors inputs, outputs;
  for (const Port& input : graph.inputs) inputs.emplace(input.name, available.at(input.name));
  for (const auto& [name, node, _] : graph.outputs)
    outputs.emplace(name, interpret(graph, inputs, {&node, 1}, Floats::Declared)[0]);
  return outputs;
}

/// The types of the tensors that the forward pass of `formula` saves for the backward pass. Also
/// checks that the two passes give the same gradient as the joint graph.
std::vector<std::string> saved_by(const std::function<Value(const Value&)>& formula) {
  Model model;
  const Value x = model.input("x", DType::F32, {"n", 64});
  const Value y = formula(x);
  model.output("y", y);
  model.output("gradient", grad({y}, {x}, {model.input("seed", DType::F32, y.shape())})[0]);
  const Graph joint = infer_shapes(Builder::of(model));
  const TwoPasses passes = split_passes(model, 1, 1);
  const Graph forward = infer_shapes(Builder::of(passes.forward));
  const Graph backward = infer_shapes(Builder::of(passes.backward));
  verify(forward);
  verify(backward);

  NamedTensors values = {{"x", Tensor(DType::F32, {3, 64})}};
  for (int i = 0; i < 3 * 64; ++i) values.at("x").set_real(i, std::sin(i));
  values.merge(outputs_of(forward, values));
  values.emplace("seed", values.at("y"));
  EXPECT_TRUE(std::ranges::equal(outputs_of(backward, values).at("gradient").bytes(),
                                 outputs_of(joint, values).at("gradient").bytes()));
  std::vector<std::string> types;
  for (const Port& port : std::span(forward.outputs).subspan(1))
    types.push_back(type_of(forward[port.node]));
  return types;
}

TEST(TwoPasses, RepeatWhatIsCheapAndReadWhatIsWritten) {
  EXPECT_THAT(saved_by([](const Value& x) { return exp(x) - x; }), IsEmpty());
  EXPECT_THAT(saved_by([](const Value& x) { return softmax(x, 1); }), IsEmpty());
}

TEST(TwoPasses, SaveTheStatisticsOfANorm) {
  EXPECT_THAT(saved_by([](const Value& x) { return rms_norm(x, {1}) * 2; }),
              testing::AllOf(testing::Not(IsEmpty()), testing::Each("float32[n, 1]")));
}

TEST(TwoPasses, SaveOnlyTheMaskOfADropout) {
  const auto dropout = [](const Value& x) {
    const Value bits = random_bits(cast(x * x * 99, DType::U64), cast(positions(x, 1), DType::U64));
    return where(equal(bits & 1, 0), x * 2, 0);
  };
  EXPECT_THAT(saved_by(dropout), ElementsAre("bool[n, 64]"));
}

TEST(TwoPasses, SaveAProductButNotItsActivation) {
  EXPECT_THAT(saved_by([](const Value& x) {
                const Value hidden = dot(x, swap_axes(x, 0, 1));
                return dot(hidden * hidden, x);
              }),
              ElementsAre("float32[n, n]"));
}

TEST(TwoPasses, HandOnSizesThatNothingElseShows) {
  EXPECT_THAT(saved_by([](const Value& x) { return mean(x, {0}); }), ElementsAre("int64[1]"));
}

TEST(MinCut, IsAsCheapAsAnySplitOfTheVertices) {
  constexpr int kVertices = 8;
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    MinCut cut(kVertices);
    std::vector<std::array<int, 3>> edges(20);
    for (auto& [from, to, cost] : edges) {
      for (int* number : {&from, &to, &cost}) *number = static_cast<int>(random() % kVertices);
      cut.add_edge(from, to, cost);
    }
    const auto cost_of = [&](const auto& is_early) {
      int total = 0;
      for (const auto& [from, to, cost] : edges)
        total += is_early(from) && !is_early(to) ? cost : 0;
      return total;
    };
    const std::vector<bool> sides = cut.solve();
    ASSERT_TRUE(sides[MinCut::kSource] && !sides[MinCut::kSink]);
    for (int set = 1; set < 1 << kVertices; set += 4) {
      ASSERT_LE(cost_of([&](int vertex) { return sides[vertex]; }),
                cost_of([&](int vertex) { return (set >> vertex & 1) != 0; }));
    }
  }
}

}  // namespace
}  // namespace braze
