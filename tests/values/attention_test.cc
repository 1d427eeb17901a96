// Attention stores no scores however it is spelt, and right at lengths on both sides of a block.

#include <cmath>
#include <functional>
#include <limits>

#include "frontend/ops/attention.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "frontend/ops/softmax.h"
#include "values/reference.h"

namespace braze::test {
namespace {

constexpr DType f32 = DType::F32;

struct Operands {
  Model model;
  Value q, k, v;

  explicit Operands(DType dtype = f32)
      : q(model.input("q", dtype, {"B", 2, "T", 24})),
        k(model.input("k", dtype, {"B", 2, "S", 24})),
        v(model.input("v", dtype, {"B", 2, "S", 20})) {}

  [[nodiscard]] Value scores() const { return matmul(q, swap_axes(k, 2, 3)) * 0.5; }
};

Value causal(const Value& scores) {
  return where(less_equal(positions(scores, 3), positions(scores, 2)), scores, -kInfinity);
}

/// `has_own_keys` says that the count of keys is unbounded, and is not the queries'.
void expect_fused(const Model& model, double tolerance = 1e-5, bool has_own_keys = true) {
  for (const std::string& target : targets()) {
    const CompiledModel compiled(model, target);
    ASSERT_EQ(compiled.artifact().kernels().size(), has_own_keys ? attention_kernels(target) : 1)
        << target;
    for (const auto& [t, s] :
         {std::pair{1, 70}, {2, 259}, {3, 1}, {4, 0}, {0, 5}, {17, 64}, {61, 7}, {171, 131}}) {
      EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"B", 2}, {"T", t}, {"S", s}}),
                                  {.relative = tolerance}))
          << target << ", " << t << " queries, " << s << " keys";
    }
  }
}

TEST(Attention, IsNotSeenInAMaximumOfIntegerScores) {
  Model model;
  const Value scores =
      matmul(model.input("q", DType::I16, {8}), model.input("k", DType::I16, {8, "S"}));
  const Value weights = cast(
      cast(cast(scores, DType::I32) * model.input("m", DType::I32, {"S"}), DType::U8), DType::I32);
  model.output("peak", reduce_max(scores, {0}));
  model.output("y", matmul(weights, model.input("v", DType::I32, {"S", 130})));
  for (const std::string& target : targets()) {
    const CompiledModel compiled(model, target);
    EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"S", 70}}), {})) << target;
  }
}

TEST(Attention, TakesACausalMask) {
  Operands x;
  x.model.output("y", matmul(softmax(causal(x.scores()), 3), x.v));
  expect_fused(x.model);
}

TEST(Attention, TakesQueriesThatOnlyAProofFitsInOneBlock) {
  for (const int most : {16, 32, 128}) {
    Model model;
    const Dim count = Dim::named("T", {1, most});
    const Value k = model.input("k", f32, {"S", 24});
    const Value q = slice(model.input("q", f32, {count, 24}), 0, count / 2, count - count / 2);
    model.output("y", matmul(softmax(matmul(q, swap_axes(k, 0, 1)), 1), k));
    for (const std::string& target : targets()) {
      const CompiledModel compiled(model, target);
      EXPECT_TRUE(
          compiled.agrees(compiled.random_inputs({{"T", most}, {"S", 70}}), {.relative = 1e-5}));
    }
  }
}

TEST(Attention, TakesASoftCapABiasAndHeadsThatAreJoinedAgain) {
  Operands x;
  const Value scores = tanh(x.scores() / 5) * 5 + x.model.input("bias", f32, {2, "T", "S"});
  const Value y = swap_axes(matmul(softmax(scores, 3), x.v), 1, 2);
  x.model.output("y", reshape(y, {"B", "T", 40}));
  expect_fused(x.model);
}

TEST(Attention, GivesAFullyMaskedRowWhatTheModelDoes) {
  const std::vector<std::function<Value(const Value&)>> spellings = {
      [](const Value& scores) { return softmax(scores, 3); },
      [](const Value& scores) { return masked_softmax(scores, 3); },
      [](const Value& scores) { return where(is_nan(softmax(scores, 3)), 0, softmax(scores, 3)); },
      [](const Value& scores) {
        const Value numbers = where(is_nan(softmax(scores, 3)), 0, softmax(scores, 3));
        return where(equal(numbers, kInfinity), 1e30, numbers);
      },
      [](const Value& scores) {
        return softmax(maximum(scores, std::numeric_limits<float>::lowest()), 3);
      }};
  for (const auto& weigh : spellings) {
    Operands x;
    // The window lies wholly before the first key for early queries, and after the last for late
    // ones.
    const Value distance = positions(x.scores(), 2) - positions(x.scores(), 3);
    const Value is_seen = less_equal(2, distance) & less(distance, 9) &
                          x.model.input("mask", DType::Bool, {"B", 1, 1, "S"});
    x.model.output("y", matmul(weigh(where(is_seen, x.scores(), -kInfinity)), x.v));
    expect_fused(x.model);
  }
}

TEST(Attention, MayBeNormalisedAfterItsSecondProduct) {
  Operands x;
  const Value scores = causal(x.scores());
  const Value weights = exp(scores - reduce_max(scores, {3}));
  x.model.output("y", matmul(weights, x.v) / reduce_sum(weights, {3}));
  x.model.output("log_total", log(reduce_sum(weights, {3})) + reduce_max(scores, {3}));
  expect_fused(x.model);
}

TEST(Attention, MayHaveConstantKeysAndValues) {
  Model model;
  Random random;
  const auto memory = [&] { return model.constant(random_tensor(f32, {2, 35, 8}, random)); };
  const Value scores = matmul(model.input("q", f32, {2, "T", 8}), swap_axes(memory(), 1, 2));
  model.output("y", matmul(softmax(scores, 2), memory()));
  expect_fused(model, 1e-5, false);
}

TEST(Attention, MayPutTheKeysFirst) {
  Operands x;
  x.model.output("y", matmul(swap_axes(softmax(matmul(x.k, swap_axes(x.q, 2, 3)), 2), 2, 3), x.v));
  expect_fused(x.model);
}

TEST(Attention, SharesKeysBetweenHeads) {
  Model model;
  const auto shared = [&](const char* name) { return model.input(name, f32, {"B", 1, "S", 16}); };
  const Value scores =
      matmul(model.input("q", f32, {"B", 3, "T", 16}), swap_axes(shared("k"), 2, 3));
  model.output("y", matmul(softmax(causal(scores), 3), shared("v")));
  expect_fused(model);
}

TEST(Attention, ReadsOneTensorAsQueriesKeysAndValues) {
  Model model;
  const Value x = model.input("x", f32, {"T", 16});
  model.output("y", x + matmul(softmax(matmul(x, swap_axes(x, 0, 1)), 1), x));
  expect_fused(model, 1e-5, false);
}

TEST(Attention, TakesHalvesAndDoubles) {
  for (const auto& [dtype, tolerance] : {std::pair{DType::F16, 1e-2}, {DType::F64, 1e-13}}) {
    Operands x(dtype);
    x.model.output("y", matmul(softmax(causal(x.scores()), 3), x.v));
    expect_fused(x.model, tolerance);
  }
}

TEST(Attention, TakesASoftmaxOfHalvesThatRoundsAtEveryStep) {
  Operands x(DType::F16);
  const Value weights = exp(x.scores() - reduce_max(x.scores(), {3}));
  x.model.output("y", matmul(weights / reduce_sum(weights, {3}), x.v));
  expect_fused(x.model, 1e-2);
}

TEST(Attention, StoresWeightsThatAreNeededElsewhere) {
  Operands x;
  const Value weights = softmax(x.scores(), 3);
  x.model.output("y", matmul(weights, x.v));
  x.model.output("weights", weights);
  const CompiledModel compiled(x.model);
  // A GPU fuses only an online softmax.
  EXPECT_EQ(compiled.artifact().kernels().size(), targets()[0].starts_with("cuda") ? 3 : 1);
  EXPECT_TRUE(
      compiled.agrees(compiled.random_inputs({{"B", 1}, {"T", 9}, {"S", 70}}), {.relative = 1e-5}));
}

}  // namespace
}  // namespace braze::test
