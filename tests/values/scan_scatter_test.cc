#include <gmock/gmock.h>

#include "braze/ops.h"
#include "values/reference.h"

namespace braze::test {
namespace {

constexpr DType f32 = DType::F32;

Tensor vector_of(DType dtype, const std::vector<int64_t>& elements) {
  Tensor tensor(dtype, {std::ssize(elements)});
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_integer(i, elements[i]);
  return tensor;
}

TEST(Scan, GivesRunningTotals) {
  Model model;
  model.output("y", cumulative_sum(model.input("x", f32, {"N"}) * 2, 0));
  const CompiledModel compiled(model);
  EXPECT_EQ(compiled.artifact().kernels().size(), 1);
  const Tensor y = compiled.run({{"x", vector_of(f32, {1, 2, 3, -4})}})[0].second;
  EXPECT_THAT(y.elements<float>(), testing::ElementsAre(2, 6, 12, 4));
}

TEST(Scan, IsRightAlongEitherAxisAtEveryLength) {
  for (const DType dtype : {f32, DType::I64, DType::U8}) {
    Model model;
    const Value x = abs(model.input("x", dtype, {"M", "N"}));
    model.output("down", cumulative_sum(x, 0));
    model.output("along", cumulative_sum(x, 1));
    for (const std::string& target : targets()) {
      const CompiledModel compiled(model, target);
      for (const int n : {0, 1, 31, 128, 512, 513, 1024, 2051, 4100}) {
        EXPECT_TRUE(
            compiled.agrees(compiled.random_inputs({{"M", 11}, {"N", n}}), {.relative = 1e-5}));
      }
    }
  }
}

TEST(Scatter, AddsUpdatesThatMeetAndLeavesItsInputAlone) {
  Model model;
  const Value x = model.input("x", f32, {"N"});
  const Value at = model.input("at", DType::I64, {"U"});
  model.output("y", scatter(x, {at}, model.input("updates", f32, {"U"}), ScatterMode::Add));
  const Tensor input = vector_of(f32, {1, 2, 3});
  const auto outputs = CompiledModel(model).run({{"x", input},
                                                 {"at", vector_of(DType::I64, {0, -1, 0})},
                                                 {"updates", vector_of(f32, {10, 20, 30})}});
  EXPECT_THAT(outputs[0].second.elements<float>(), testing::ElementsAre(41, 2, 23));
  EXPECT_THAT(input.elements<float>(), testing::ElementsAre(1, 2, 3));
}

TEST(Scatter, TakesEveryModeOnRowsOfEveryWidth) {
  using enum ScatterMode;
  for (const DType dtype : {f32, DType::F64, DType::I64, DType::I8, DType::BF16}) {
    Model model;
    const Value x = model.input("x", dtype, {256, "N"});
    const Value rows = model.input("rows", DType::U8, {"U", 1});
    const Value updates = model.input("updates", dtype, {"U", "N"});
    for (const ScatterMode mode : {Add, Multiply, Min, Max}) {
      model.output(std::to_string(static_cast<int>(mode)), scatter(x, {rows, 1}, updates, mode));
    }
    model.output("replaced",
                 scatter(x, {rows, 1}, broadcast_to(cast(rows, dtype), updates.shape())));
    for (const std::string& target : targets()) {
      const CompiledModel compiled(model, target);
      for (const auto& [u, n] : {std::pair{0, 5}, {200, 1}, {90, 37}, {3, 300}}) {
        EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"U", u}, {"N", n}}),
                                    {.ulps = 1, .relative = 1e-6}));
      }
    }
  }
}

TEST(Scatter, ReportsAnIndexOutOfRange) {
  Model model;
  const Value at = model.input("at", DType::I64, {"U"});
  model.output("y", scatter(model.input("x", f32, {"N"}), {at}, cast(at, f32)));
  const CompiledModel compiled(model);
  EXPECT_THAT(
      [&] {
        return compiled.run({{"x", vector_of(f32, {1, 2})}, {"at", vector_of(DType::I64, {1, 9})}});
      },
      testing::ThrowsMessage<Error>(
          testing::HasSubstr("index 9 is out of range for an axis of size 2")));
}

}  // namespace
}  // namespace braze::test
