// Kernels that run together on bands of rows.

#include <gmock/gmock.h>

#include "values/convolution.h"
#include "values/dump.h"
#include "values/guarded.h"

namespace braze::test {
namespace {

using testing::HasSubstr;

/// A pointwise, a strided depthwise and a pointwise convolution. Returns the three results.
std::array<Value, 3> mobile_block(Model& model, const Shape& shape) {
  const Value wide = layer(model, model.input("x", DType::F32, shape), {.outputs = 96, .size = 1});
  const Value spread = layer(model, wide, {.outputs = 96, .size = 5, .stride = 2, .groups = 96});
  return {wide, spread, layer(model, spread, {.outputs = 8, .size = 1})};
}

Model with_last_result(const Shape& shape) {
  Model model;
  model.output("y", mobile_block(model, shape).back());
  return model;
}

TEST(Chain, KeepsTheWideTensorsOfABlockOutOfTheArena) {
  for (const char* target : {"x86-64-v3", "x86-64-v4"}) {
    const Dump dump(with_last_result({16, 8, 16, 16}), target);
    EXPECT_THAT(dump["fusion_decisions.txt"], HasSubstr("run as a chain")) << target;
    EXPECT_THAT(dump["memory_plan.txt"], HasSubstr("arena: 0 bytes")) << target;
  }
}

TEST(Chain, IsRightWithOneBandOrSeveral) {
  expect_right_at(with_last_result({"N", 8, "H", "W"}), {{{"N", 0}, {"H", 3}, {"W", 3}},
                                                         {{"N", 1}, {"H", 1}, {"W", 1}},
                                                         {{"N", 3}, {"H", 5}, {"W", 4}},
                                                         {{"N", 1}, {"H", 67}, {"W", 3}}});
}

/// A result that is also an output is stored whole, so the second model is cut differently.
TEST(Chain, GivesTheResultsOfWholeTensorsWithNoStrayAccess) {
  const Shape shape = {"N", 8, "H", "W"};
  Model exposed;
  const auto [wide, spread, result] = mobile_block(exposed, shape);
  exposed.output("y", result);
  exposed.output("wide", wide);
  exposed.output("spread", spread);
  const CompiledModel whole(exposed);
  const Runner chained = load_guarded(compile(with_last_result(shape)));
  for (const auto& [batch, height, width] : {std::array{1, 301, 97}, {5, 40, 61}, {2, 7, 2000}}) {
    const NamedTensors inputs = whole.random_inputs({{"N", batch}, {"H", height}, {"W", width}});
    const Tensor want = whole.run(inputs)[0].second;
    const Tensor got = chained(inputs)[0].second;
    ASSERT_EQ(got.shape(), want.shape());
    for (int64_t i = 0; i < want.size(); ++i) ASSERT_NEAR(got.real(i), want.real(i), 1e-2) << i;
  }
}

}  // namespace
}  // namespace braze::test
