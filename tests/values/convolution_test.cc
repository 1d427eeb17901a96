// Convolutions, pools and the products after them, on every machine.

#include "values/convolution.h"

#include "ir/kernel.h"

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

}  // namespace
}  // namespace braze::test
