// Convolutions, pools and the products after them, on every machine.

#include "values/convolution.h"

#include <array>
#include <cmath>

#include "frontend/ops/rounding.h"
#include "ir/kernel/kernel.h"

namespace braze::test {
namespace {

constexpr DType f32 = DType::F32;

TEST(Convolution, TakesStridesDilationsAndGroupsInOneToThreeDimensions) {
  for (const Shape& lengths : {Shape{"W"}, Shape{"H", "W"}, Shape{3, "H", "W"}}) {
    Model model;
    Value x = model.input("x", f32, joined({"N", 3}, lengths));
    x = layer(model, x, {.outputs = 20, .stride = 2});
    x = layer(model, x, {.outputs = 20, .groups = 20});
    model.output("y", layer(model, x, {.outputs = 36, .dilation = 2, .groups = 2}));
    expect_right_at(model, {{{"N", 2}, {"H", 5}, {"W", 31}}, {{"N", 1}, {"H", 1}, {"W", 1}}});
  }
}

TEST(Convolution, FeedsAPoolAndSiblingProductsOfNarrowWeights) {
  Model model;
  Random random;
  const Value x = layer(model, model.input("x", f32, {"N", 4, 6, 6}), {.outputs = 16});
  const Window pool(2, {.size = 3, .count = 3, .stride = 2, .before = 1, .after = 1});
  const Value pooled = reshape(reduce_max(windows(x, pool, -kInfinity), {2, 3}), {"N", 144});
  const auto product = [&](DType dtype) {
    return matmul(pooled, cast(model.constant(random_tensor(dtype, {144, 40}, random)), f32));
  };
  const Value gate = product(DType::F16);
  model.output("y", relu(gate) * product(DType::I8));
  expect_right_at(model, {{{"N", 1}}, {{"N", 5}}});
}

/// Results whose windows hold none of the awkward pixels have to keep every bit.
TEST(Convolution, AResultDependsOnlyOnItsWindow) {
  constexpr int64_t kSide = 24, kChannels = 32, kPlane = kSide * kSide;
  constexpr std::array<double, 4> kAwkward = {1e6, 1e30, NAN, -INFINITY};
  for (const Filter& filter :
       {Filter{.outputs = kChannels}, {.outputs = kChannels, .groups = kChannels}}) {
    Model model;
    model.output("y", layer(model, model.input("x", f32, {1, kChannels, kSide, kSide}), filter));
    const CompiledModel compiled(model);
    NamedTensors inputs = compiled.random_inputs({});
    const Tensor before = compiled.run(inputs)[0].second;

    Random random;
    std::vector<bool> is_reached(kPlane);
    for (const double value : kAwkward) {
      const auto pixel = static_cast<int64_t>(random() % kPlane);
      inputs["x"].set_real(pixel, value);
      for (int64_t i = 0; i < kPlane; ++i) {
        if (std::abs(i / kSide - pixel / kSide) <= 1 && std::abs(i % kSide - pixel % kSide) <= 1)
          is_reached[i] = true;
      }
    }
    const Tensor after = compiled.run(inputs)[0].second;
    for (int64_t i = 0; i < after.size(); ++i)
      ASSERT_TRUE(is_reached[i % kPlane] || after.real(i) == before.real(i)) << "element " << i;
    EXPECT_TRUE(compiled.agrees(inputs, {.relative = 1e-5}));
  }
}

}  // namespace
}  // namespace braze::test
