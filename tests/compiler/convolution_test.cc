// The CPU's convolutions. The interpreter runs them as they were built, with no Winograd transform.

#include <gmock/gmock.h>

#include "values/convolution.h"
#include "values/dump.h"

namespace braze::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr DType f32 = DType::F32;

TEST(Convolution, WinogradIsRightAtEverySizeOfTheLastTile) {
  Model model;
  const Value x = model.input("x", f32, {"N", 32, "H", "W"});
  model.output("y", x + layer(model, x, {.outputs = 32}));
  EXPECT_THAT(Dump(model, "x86-64-v3", Precision::Fast)["winograd.txt"],
              HasSubstr("float32[6, 6, 32, 32] = constant"));
  expect_right_at(model, {{{"N", 2}, {"H", 4}, {"W", 9}}, {{"N", 1}, {"H", 7}, {"W", 2}}},
                  Precision::Fast);
}

TEST(Convolution, WinogradKeepsItsErrorSmallOverManyChannels) {
  Model model;
  model.output("y", layer(model, abs(model.input("x", f32, {1, 1024, "H", "W"})), {.outputs = 32}));
  const CompiledModel compiled(model, "native", "", Precision::Fast);
  EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"H", 8}, {"W", 8}}), {.relative = 1e-5}));
}

TEST(Convolution, FiltersThatASizeChoosesAreNotTransformed) {
  Model model;
  Random random;
  const Value x = model.input("x", f32, {"N", 32, 24, 24});
  const Value bank = model.constant(random_tensor(f32, {35, 32, 3, 3}, random));
  const Window window(2, {.size = 3, .count = 22, .before = 0, .after = 0});
  model.output("y", convolution(x, slice(bank, 0, min(x.dim(0), 3), 32), window, 1));
  const CompiledModel compiled(model, "native", "", Precision::Fast);
  EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"N", 1}}), {.relative = 1e-5}));
}

TEST(Convolution, TakesItsEpilogueWithNoPaddingAtSymbolicSizes) {
  Model model;
  Random random;
  Value x = move_axis(model.input("x", f32, {"N", "H", "W", 16}), 3, 1);
  const Window window = {{.size = 3, .count = x.dim(2) - 2}, {.size = 3, .count = x.dim(3) - 2}};
  x = convolution(x, model.constant(random_tensor(f32, {16, 16, 3, 3}, random)), window, 1);
  model.output("y", tanh(move_axis(x, 1, 3)));
  EXPECT_EQ(compile(model).kernels().size(), 1);
  expect_right_at(model, {{{"N", 2}, {"H", 3}, {"W", 9}}, {{"N", 1}, {"H", 8}, {"W", 3}}});
}

TEST(Convolution, DropsTheTapsThatMeetOnlyPadding) {
  Model model;
  const Value x = model.input("x", f32, {"N", 4, 2, 5});
  model.output("y", layer(model, x, {.outputs = 16, .size = 5, .dilation = 3}));
  // One row of three taps is left. The interpreter sees no more, so the tests of ONNX check values.
  EXPECT_THAT(Dump(model, "x86-64-v3")["shapes.txt"], HasSubstr("4, 1, 3] = strided"));
}

TEST(Convolution, ANetworkIsTransposedOnlyAtItsEnds) {
  const auto network = [](int blocks) {
    Model model;
    Value x = layer(model, model.input("x", f32, {"N", 8, 7, 7}), {.outputs = 32});
    for (int i = 0; i < blocks; ++i)
      x = x + layer(model, layer(model, x, {.outputs = 16, .size = 1}), {.outputs = 32});
    model.output("y", reduce_sum(x, {2, 3}));
    return model;
  };
  // A block is three kernels: one that pads, and two products with the bias, ReLU and sum fused in.
  EXPECT_EQ(compile(network(3)).kernels().size(), compile(network(2)).kernels().size() + 3);
  EXPECT_THAT(Dump(network(2), "x86-64-v3")["schedule.txt"], Not(HasSubstr("keep")));
  expect_right_at(network(2), {{{"N", 3}}});
}

}  // namespace
}  // namespace braze::test
