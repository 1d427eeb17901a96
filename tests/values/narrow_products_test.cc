// Products of bytes, nibbles and bfloat16, under every dot instruction and its portable form.

#include <gmock/gmock.h>

#include "frontend/builder/private_primitives.h"
#include "frontend/ops/convolution.h"
#include "frontend/ops/movement.h"
#include "values/dump.h"
#include "values/reference.h"

namespace braze::test {
namespace {

using enum DType;

std::vector<std::string> targets_with_dots() {
  std::vector<std::string> all = targets();
  if (all[0] == "aarch64") all.emplace_back("aarch64+dotprod");
  return all;
}

void expect_right(const Model& model, const std::vector<Sizes>& cases, Tolerance tolerance = {},
                  Precision precision = Precision::Exact) {
  for (const std::string& target : targets_with_dots()) {
    const CompiledModel compiled(model, target, "", precision);
    for (const Sizes& sizes : cases)
      EXPECT_TRUE(compiled.agrees(compiled.random_inputs(sizes), tolerance));
  }
}

Value weights_of(Model& model, DType dtype, const std::vector<int64_t>& shape) {
  Random random(shape.size());
  return model.constant(random_tensor(dtype, shape, random));
}

Value minus(const Value& steps, const Value& zero, DType wide = I32) {
  return cast(steps, wide) - cast(zero, wide);
}

const std::vector<Sizes> kRows = {{{"M", 1}}, {{"M", 3}}, {{"M", 29}}};

TEST(NarrowProducts, AreExactForEitherSignAndAnyZeroPoints) {
  for (const auto& [left, right, depth] : {std::tuple{U8, I8, 128}, {I8, U8, 67}}) {
    Model model;
    const Value a = minus(model.input("a", left, {"M", depth}), model.input("za", left, {"M", 1}));
    const Value b = minus(weights_of(model, right, {depth, 75}), weights_of(model, right, {75}));
    model.output("y", matmul(a, b));
    expect_right(model, kRows);
  }
}

TEST(NarrowProducts, NeverSaturate) {
  for (const int weight : {-128, 127, 65, 64, -64}) {
    Model model;
    Random random;
    Tensor weights = random_integers(I8, {128, 40}, weight, weight, random);
    weights.set_real(0, 1);
    model.output(
        "y", matmul(cast(model.input("a", U8, {5, 128}), I32), cast(model.constant(weights), I32)));
    for (const std::string& target : targets_with_dots()) {
      EXPECT_TRUE(CompiledModel(model, target)
                      .agrees({{"a", random_integers(U8, {5, 128}, 255, 255, random)}}));
    }
  }
}

TEST(NarrowProducts, TakeTwoInputsOfAnyDepth) {
  Model model;
  model.output("y", matmul(minus(model.input("a", U8, {2, "M", "K"}), model.input("za", U8, {})),
                           minus(model.input("b", U8, {2, "K", 37}), model.input("zb", U8, {}))));
  expect_right(model, {{{"M", 2}, {"K", 0}}, {{"M", 1}, {"K", 9}}, {{"M", 20}, {"K", 34}}});
}

TEST(NarrowProducts, PadAConvolutionWithItsZeroPoint) {
  for (const auto& [channels, groups] : {std::pair{3, 1}, {16, 2}, {6, 2}}) {
    Model model;
    const Value x =
        minus(model.input("x", U8, {"M", channels, 7, 9}), model.input("z", U8, {}), F32) * 0.1;
    const Value filters = cast(weights_of(model, I8, {176, channels / groups, 3, 3}), F32) *
                          weights_of(model, F32, {176, 1, 1, 1});
    model.output("y", convolution(x, filters, {{3, 4, 2, 1, 1, 1}, {3, 9, 1, 1, 1, 1}}, groups));
    expect_right(model, {{{"M", 2}}}, {.relative = 1e-5});
  }
}

/// A layer of 4-bit weights, with a scale and a zero point for each block of `2 * bytes`.
Model blocks_of_nibbles(int64_t bytes) {
  Model model;
  const Value shifts = append_axes(cast(arange(model, 2) * 4, U8), 1);
  const Value codes = weights_of(model, U8, {70, 5, 1, bytes}) >> shifts & 15;
  const Value weights = minus(codes, weights_of(model, U8, {70, 5, 1, 1}), F32) *
                        weights_of(model, F32, {70, 5, 1, 1});
  const Value x =
      cast(model.input("a", I8, {"M", 5, 2, bytes}), F32) * model.input("s", F32, {"M", 5, 1, 1});
  model.output("y", relu(contract(x, move_axis(weights, 0, 3), 3)));
  return model;
}

TEST(NarrowProducts, ScaleEachBlockOfNibbles) {
  for (const int64_t bytes : {16, 40, 9})
    expect_right(blocks_of_nibbles(bytes), kRows, {.relative = 1e-5});
}

TEST(NarrowProducts, OfBfloat16KeepTheirAccuracy) {
  Model model;
  const Value x = model.input("x", BF16, {"M", 67});
  model.output("by weights", matmul(x, weights_of(model, BF16, {67, 75})));
  model.output("by an input", matmul(slice(x, 1, 1, 66), model.input("w", BF16, {66, 40})));
  expect_right(model, kRows, {.ulps = 1, .relative = 1e-5});
}

TEST(NarrowProducts, OfFloat32AreRoundedOnlyOnRequest) {
  Model model;
  const Value x = model.input("x", F32, {"M", 7, 6, 6});
  const Window window(2, {3, 6, 1, 1, 1, 1});
  const Value y = convolution(x, weights_of(model, F32, {40, 7, 3, 3}), window, 1);
  model.output("y", matmul(reshape(y, {"M", 1440}), weights_of(model, F32, {1440, 33})));
  expect_right(model, {{{"M", 5}}}, {.relative = 1e-5});
  expect_right(model, {{{"M", 5}}}, {.relative = 2e-2}, Precision::BFloat16);
  if (targets()[0] != "native") return;
  const auto uses_bfloat16 = [&](Precision precision) {
    return Dump(model, "x86-64-v4+avx512bf16", precision)["code.s"].find("vdpbf16ps") !=
           std::string::npos;
  };
  EXPECT_FALSE(uses_bfloat16(Precision::Fast));
  EXPECT_TRUE(uses_bfloat16(Precision::BFloat16));
}

}  // namespace
}  // namespace braze::test
