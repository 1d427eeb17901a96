// Huge and odd graphs: their code stays small, and nothing recurses along them.

#include <gmock/gmock.h>

#include <set>

#include "braze/ops.h"
#include "driver/compilation.h"
#include "driver/pipeline.h"
#include "fusion/budget.h"
#include "sweep_size.h"
#include "values/random_graph.h"

namespace braze::test {
namespace {

constexpr DType f32 = DType::F32;

Program fused(const Model& model) {
  return Compilation(model, {}, Compilation::Goal::Schedules).program;
}

/// A tenth of the usual budget, so that a model of a few thousand ops is over it.
constexpr int64_t kSmallBudget = 80'000;

Program fused_in_a_small_budget(const Model& model) {
  Target target = find_target("native");
  target.code_budget = kSmallBudget;
  PassLog log;
  const Graph source = Compilation(model, {}, Compilation::Goal::Kernels).source;
  return rewrite_and_fuse(source, target, {}, log).program;
}

void expect_right(const CompiledModel& compiled, Tolerance tolerance = {}) {
  for (const int m : {0, 3})
    EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"M", m}}), tolerance));
}

/// A chain of `steps` ops on `x`. Each has its own constant, so no two fused kernels are alike.
Value without_repeats(Value x, int steps) {
  for (int i = 0; i < steps; ++i) x = tanh(x + (1 + i * 1e-4));
  return x;
}

TEST(Scaling, CodeThatNeverRepeatsStopsGrowing) {
  Model model;
  model.output("y", without_repeats(model.input("x", f32, {"M", 5}), 4000));
  EXPECT_LT(code_size(fused_in_a_small_budget(model)), kSmallBudget / 4);
  expect_right(CompiledModel(model), {.relative = 1e-5});
}

TEST(Scaling, TheKernelsThatDoTheMostWorkStayFused) {
  Model model;
  model.output("y", without_repeats(model.input("x", f32, {5}), 4000));
  model.output("z", softmax(model.input("large", f32, {"M", 1000}), -1));
  const Program program = fused_in_a_small_budget(model);
  EXPECT_GT(program.launches.size(), 4000);
  EXPECT_EQ(std::ranges::count_if(program.kernels,
                                  [](const Kernel& kernel) {
                                    return std::ranges::count_if(kernel.stages, [](auto& s) {
                                             return s.combiner.has_value();
                                           }) == 2;
                                  }),
            1);
}

TEST(Scaling, KernelsThatSaveMemoryStayFused) {
  Model model;
  model.output("y", without_repeats(model.input("x", f32, {"M", 4096}), 4000));
  const Value s = model.input("s", f32, {"N", 1});
  model.output("z", reduce_sum(tanh(s - transpose(s, {1, 0})), {1}));
  const Program program = fused_in_a_small_budget(model);
  EXPECT_GT(program.launches.size(), 4000);
  for (const Slot& tensor : program.tensors)
    EXPECT_LE(std::ranges::count(tensor.shape, s.shape()[0]), 1);
}

TEST(Scaling, ALongModelsBoundariesHaveTheirTrueReason) {
  Model model;
  const Value w = model.input("w", f32, {64, 64});
  Value x = model.input("x", f32, {"M", 64});
  for (int i = 0; i < 1500; ++i) x = softmax(matmul(x, w), -1);
  model.output("y", x);
  const Compilation compilation(model, {}, Compilation::Goal::Explanation);
  std::set<std::string> reasons;
  for (const Launch& launch : compilation.program.launches) {
    for (const auto& [argument, reason] : launch.reasons) reasons.insert(reason);
  }
  EXPECT_THAT(reasons, testing::Contains("only elementwise work fits after a product"));
  EXPECT_THAT(reasons, testing::Each(testing::Not(testing::HasSubstr("between them"))));
}

TEST(Scaling, CodeThatRepeatsStaysFused) {
  Model model;
  Value x = model.input("x", f32, {"M", 5});
  for (int i = 0; i < 8000; ++i) x = tanh(x + 1);
  model.output("y", x);
  EXPECT_LT(fused(model).launches.size(), 400);
}

TEST(Scaling, RandomGraphsAgreeWithNothingFused) {
  for (int seed = 0; seed < sweep_size(30); ++seed) {
    Trial trial = random_trial(seed);
    trial.target = "unfused";
    EXPECT_EQ(examine(trial), "") << "seed " << seed;
  }
}

TEST(Scaling, AWideConcatIsATreeOfAFewKernels) {
  Model model;
  constexpr int kParts = 4200;
  std::vector<Value> parts;
  parts.reserve(kParts);
  for (int i = 0; i < kParts; ++i) parts.push_back(model.input(std::to_string(i), f32, {"M", 1}));
  model.output("y", concat(parts, 1));
  EXPECT_LT(fused(model).kernels.size(), 12);
  expect_right(CompiledModel(model));
}

TEST(Scaling, TheHostsCodeDoesNotGrowWithLaunchesOrOutputs) {
  const auto lines_of_code = [](int count) {
    Model model;
    Value x = model.input("x", f32, {"M", 5});
    for (int i = 0; i < count; ++i) model.output(std::to_string(i), x = cumulative_sum(x, 1));
    const Compilation compilation(model, {}, Compilation::Goal::Explanation);
    // Only instructions are indented.
    const std::string& code = compilation.listings.at("ll");
    int instructions = 0;
    for (size_t at = 0; (at = code.find("\n  ", at + 1)) != std::string::npos;) ++instructions;
    return instructions;
  };
  EXPECT_EQ(lines_of_code(300), lines_of_code(10));
}

TEST(Scaling, ALongChainOfViewsOfAConstantFolds) {
  Model model;
  Random random;
  Value w = model.constant(random_tensor(f32, {9, 9}, random));
  for (int i = 0; i < 100'001; ++i) w = transpose(w, {1, 0});
  model.output("y", -w + model.input("x", f32, {"M", 9, 9}));
  expect_right(CompiledModel(model));
}

}  // namespace
}  // namespace braze::test
