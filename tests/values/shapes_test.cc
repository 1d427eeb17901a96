// One artifact at many sizes.

#include "braze/ops.h"
#include "frontend/builder/builder.h"
#include "values/reference.h"
#include "values/trial.h"

namespace braze::test {
namespace {

constexpr DType f32 = DType::F32;

TEST(Shapes, RmsNormOverTheLeadingAxesRunsAtEverySize) {
  Model model;
  const Value x = model.input("x", f32, {"B", "T", 4096});
  model.output("y", rms_norm(x, {0, 1}) * model.input("w", f32, {4096}));
  for (const std::string& target : targets()) {
    const CompiledModel compiled(model, target);
    for (const auto& [b, t] : {std::pair{1, 300}, {0, 5}, {3, 0}, {1, 1}, {3, 7}, {5, 129}}) {
      EXPECT_TRUE(
          compiled.agrees(compiled.random_inputs({{"B", b}, {"T", t}}), {.relative = 1e-5}));
    }
  }
}

TEST(Shapes, EitherOfTwoSymbolsMayBroadcastAtRunTime) {
  Model model;
  model.output("y", model.input("a", f32, {"P", "Q"}) - model.input("b", f32, {"R", "S"}));
  for (const std::string& target : targets()) {
    const CompiledModel compiled(model, target);
    for (const auto& [p, r] : {std::pair{4, 4}, {1, 4}, {4, 1}, {0, 1}}) {
      for (const auto& [q, s] : {std::pair{37, 37}, {1, 37}, {37, 1}, {1, 1}, {1, 0}}) {
        EXPECT_TRUE(
            compiled.agrees(compiled.random_inputs({{"P", p}, {"Q", q}, {"R", r}, {"S", s}})));
      }
    }
  }
}

TEST(Shapes, AGatherInAnEmptySweepIsNoFault) {
  Model model;
  const Value x = model.input("x", f32, {"N", 16});
  const Value row = gather(x, {model.input("i", DType::I64, {1}) * 0, 1}, {"N", 16});
  model.output("y", reduce_sum(row, {0}));
  const CompiledModel compiled(model);
  EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"N", 0}})));
}

TEST(Shapes, LongSumsDoNotDrift) {
  Model model;
  const Value x = abs(model.input("x", f32, {"M", "N"}));
  model.output("rows", reduce_sum(x, {1}));
  model.output("columns", reduce_sum(x, {0}));
  model.output("all", reduce_sum(x, {0, 1}));
  for (const std::string& target : targets()) {
    const CompiledModel compiled(model, target);
    for (const auto& [m, n] : {std::pair{2, 1'000'003}, {500'009, 3}}) {
      EXPECT_TRUE(
          compiled.agrees(compiled.random_inputs({{"M", m}, {"N", n}}), {.relative = 2e-6}));
    }
  }
}

TEST(Shapes, LayerNormOfAConstantRowIsZero) {
  Model model;
  model.output("y", layer_norm(model.input("x", f32, {"N"}), {0}, 1e-12));
  const CompiledModel compiled(model);
  for (const int n : {3, 768, 1001}) {
    const Tensor x(f32, {n});
    std::ranges::fill(x.elements<float>(), 3.3F);
    const Tensor y = compiled.run({{"x", x}})[0].second;
    EXPECT_EQ(std::ranges::count(y.elements<float>(), 0), n);
  }
}

TEST(Shapes, AnAxisOfAtMostOneElementIsNotReadWhenItHasNone) {
  Model model;
  const auto third = [](const Value& x) {
    return slice(x, 0, min(x.dim(0), 2), min(max(x.dim(0) - 2, 0), 1));
  };
  const Value x = model.input("x", f32, {"B", 1});
  const Value y = model.input("y", f32, {"B", 1});
  const Value rows = third(floor(x * y));
  const Value spread = broadcast_to(rows, {rows.dim(0), 8});
  model.output("total", reduce_sum(reshape(spread, {rows.dim(0) * 8}), {0}));
  const Value matrices = third(model.input("m", f32, {"B", 24, 24}));
  model.output("product", matmul(matrices, matrices));
  Trial trial{Builder::of(model).graph(), {}};
  Random random;
  for (const int size : {0, 2, 3, 5}) {
    trial.runs.push_back({{"x", random_integers(f32, {size, 1}, 0, 9, random)},
                          {"y", random_integers(f32, {size, 1}, 0, 9, random)},
                          {"m", random_integers(f32, {size, 24, 24}, 0, 9, random)}});
  }
  EXPECT_EQ(examine(trial), "");
}

TEST(Shapes, ProductsTakeEveryRemainderOfTheirTiles) {
  Model model;
  const Value a = model.input("a", f32, {2, "M", "K"});
  model.output("plain", matmul(a, model.input("b", f32, {2, "K", "N"})));
  model.output("transposed", matmul(a, swap_axes(model.input("c", f32, {2, "N", "K"}), 1, 2)));
  for (const std::string& target : targets()) {
    const CompiledModel compiled(model, target);
    for (int size = 0; size < 70; ++size) {
      const Sizes sizes = {{"M", size % 29}, {"K", size * 7 % 41}, {"N", size}};
      EXPECT_TRUE(compiled.agrees(compiled.random_inputs(sizes), {.relative = 1e-5}));
    }
  }
}

}  // namespace
}  // namespace braze::test
