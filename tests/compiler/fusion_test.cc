// Which ops share a kernel. Every case also checks its values, at awkward sizes.

#include <gmock/gmock.h>

#include <set>

#include "braze/ops.h"
#include "frontend/builder/private_primitives.h"
#include "values/dump.h"
#include "values/reference.h"

namespace braze::test {
namespace {

constexpr DType f32 = DType::F32;

/// Expects `count` kernels, and right values at sizes on both sides of a vector's width.
void expect_kernels(const Model& model, size_t count) {
  for (const std::string& target : targets()) {
    const CompiledModel compiled(model, target);
    EXPECT_EQ(compiled.artifact().kernels().size(), count) << target;
    for (const int m : {0, 1, 5}) {
      for (const int n : {1, 7, 16, 17, 130}) {
        EXPECT_TRUE(
            compiled.agrees(compiled.random_inputs({{"M", m}, {"N", n}}), {.relative = 1e-5}));
      }
    }
  }
}

TEST(Fusion, SoftmaxIsOneKernelAlongEitherAxis) {
  for (const int axis : {0, 1}) {
    Model model;
    model.output("y", softmax(model.input("x", f32, {"M", "N"}), axis));
    expect_kernels(model, 1);
  }
}

TEST(Fusion, ASumOfOverlappingRowsSharesItsLoopsWithElementwiseWork) {
  Model model;
  const Value rows = strided(model.input("x", f32, {35}), {{6, 0, 3}, {20, 0, 1}});
  model.output("sums", reduce_sum(rows, {0}));
  model.output("cosines", cos(rows));
  expect_kernels(model, 1);
}

TEST(Fusion, AnOutputThatOnlyReshapesAStoredValueIsNotACopy) {
  Model model;
  const Value weights = softmax(model.input("x", f32, {"M", 6, 8}), 2);
  model.output("weights", reshape(weights, {"M", 2, 3, 8}));
  model.output("y", matmul(weights, model.input("v", f32, {8, "N"})));
  expect_kernels(model, 2);
  EXPECT_THAT(Dump(model, "x86-64-v3")["memory_plan.txt"], testing::HasSubstr("arena: 0 bytes"));
}

TEST(Fusion, FewColumnsGetAVariantWithItsLanesDownTheColumns) {
  Model model;
  model.output("y", softmax(model.input("x", f32, {"M", "N"}), 0));
  const std::string schedules = schedules_of(model, {.target = "x86-64-v3"});
  EXPECT_THAT(schedules, testing::ContainsRegex("variant _few\n.*vectorize \\$i1.*variant\n"));
}

TEST(Fusion, SmallTemporariesLeaveALargeOnesMemoryForTheNext) {
  Model model;
  Value x = model.input("x", f32, {512, 272});
  const Value up = model.input("up", f32, {272, 4096});
  const Value down = model.input("down", f32, {4096, 272});
  const Value mix = model.input("mix", f32, {512, 512});
  for (int layer = 0; layer < 4; ++layer)
    x = matmul(mix, matmul(mix, matmul(mix, matmul(matmul(x, up), down))));
  model.output("y", x);
  // The wide tensor of each layer takes 8.4 MB, and each narrow one 0.6.
  EXPECT_THAT(Dump(model, "x86-64-v3")["memory_plan.txt"],
              testing::ContainsRegex("arena: 9[0-5][0-9]{5} bytes"));
}

TEST(Fusion, RmsNormIsOneKernel) {
  Model model;
  const Value x = model.input("x", f32, {"M", "N", 96});
  model.output("y", rms_norm(x, {-1}) * model.input("w", f32, {96}));
  expect_kernels(model, 1);
}

TEST(Fusion, LayerNormTakesInItsBiasAndResidual) {
  Model model;
  const auto vector = [&](const char* name) { return model.input(name, f32, {72}); };
  const Value sum = model.input("x", f32, {"M", "N", 72}) + vector("bias") +
                    model.input("residual", f32, {"M", "N", 72});
  model.output("y", layer_norm(sum, {-1}) * vector("gamma") + vector("beta"));
  model.output("sum", sum);
  expect_kernels(model, 1);
}

TEST(Fusion, SwiGluIsOneKernel) {
  Model model;
  const std::vector<Value> halves = split(model.input("x", f32, {"N", 80}), 1, {40, 40});
  model.output("y", silu(halves[0]) * halves[1]);
  expect_kernels(model, 1);
}

TEST(Fusion, RotaryEmbeddingIsOneKernel) {
  Model model;
  const Value x = swap_axes(model.input("x", f32, {"M", "N", 3, 32}), 1, 2);
  const std::vector<Value> halves = split(x, 3, {16, 16});
  const Value rotated = concat({-halves[1], halves[0]}, 3);
  model.output(
      "y", x * model.input("cos", f32, {"N", 32}) + rotated * model.input("sin", f32, {"N", 32}));
  expect_kernels(model, 1);
}

TEST(Fusion, SiblingReductionsShareOnePass) {
  Model model;
  const Value x = model.input("x", f32, {"M", "N"});
  model.output("least", reduce_min(x, {1}));
  model.output("most", reduce_max(x, {1}));
  model.output("energy", reduce_sum(x * x, {1}));
  expect_kernels(model, 1);
}

TEST(Fusion, AProductTakesItsEpilogue) {
  Model model;
  Random random;
  const Value weight = model.constant(random_tensor(f32, {24, 70}, random));
  const Value product = matmul(model.input("x", f32, {"M", "N", 24}), weight);
  model.output("y", gelu(product + model.input("bias", f32, {70})));
  expect_kernels(model, 1);
}

TEST(Fusion, AProductSumsALongAxisInBlocks) {
  Model model;
  const Value a = abs(model.input("a", f32, {"M", "K"})) * 0 + 0.1;
  model.output("y", matmul(a, abs(model.input("b", f32, {"K", "N"})) * 0 + 0.1));
  const CompiledModel compiled(model);
  EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"M", 2}, {"K", 100'003}, {"N", 3}}),
                              {.relative = 2e-5}));
}

TEST(Fusion, StackedRollsKeepTheirSizeAndStaySmall) {
  Model model;
  Value x = model.input("x", f32, {"M", "N"});
  for (int layer = 0; layer < 24; ++layer) {
    const Dim head = min(x.dim(1), 2);
    x = concat({slice(x, 1, head, max(x.dim(1) - 2, 0)), slice(x, 1, 0, head) * 0.5}, 1);
    ASSERT_EQ(x.dim(1), Dim("N"));
  }
  model.output("y", x);
  expect_kernels(model, 12);
}

TEST(Fusion, ManySeamsThatMoveWithTheRowStillCompile) {
  Model model;
  std::vector<Value> parts;
  parts.reserve(32);
  for (int i = 0; i < 32; ++i) parts.push_back(model.input("x" + std::to_string(i), f32, {1}));
  const Value table = reshape(concat(parts, 0), {4, 8});
  model.output("y", table * model.input("row", f32, {8}));
  expect_kernels(model, 1);
}

TEST(Fusion, AResultThatIsReadTransposedIsStoredFirst) {
  Model model;
  const Value p = softmax(model.input("x", f32, {"N", "N"}), 1);
  model.output("y", softmax(p + swap_axes(p, 0, 1), 1));
  expect_kernels(model, 2);
}

TEST(Fusion, AnEmbeddingJoinsTheNormAfterIt) {
  Model model;
  const Value table = model.input("table", f32, {256, 48});
  const Value ids = model.input("ids", DType::U8, {"M", "N"});
  model.output("y", layer_norm(take(table, ids, 0), {-1}));
  expect_kernels(model, 1);
}

TEST(Fusion, RepeatedLayersCompileOnce) {
  Model model;
  Random random;
  Value x = model.input("x", f32, {"M", 32});
  for (int layer = 0; layer < 6; ++layer) {
    x = layer_norm(matmul(x, model.constant(random_tensor(f32, {32, 32}, random))), {-1});
  }
  model.output("y", x);
  const CompiledModel compiled(model, "x86-64-v3");
  std::set<std::string> functions;
  for (const KernelSummary& kernel : compiled.artifact().kernels()) functions.insert(kernel.name);
  EXPECT_EQ(compiled.artifact().kernels().size(), 12);
  EXPECT_EQ(functions.size(), 2);
  EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"M", 9}}), {.relative = 1e-4}));
}

}  // namespace
}  // namespace braze::test
