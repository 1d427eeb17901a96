#include <gmock/gmock.h>

#include "braze/ops.h"
#include "frontend/builder/builder.h"
#include "frontend/ops/control_flow.h"
#include "frontend/ops/recurrent.h"
#include "values/reference.h"

namespace braze::test {
namespace {

constexpr DType f32 = DType::F32;
using Rows = std::vector<Value>;

TEST(Recurrence, GivesEveryState) {
  Model model;
  const Value x = model.input("x", DType::I64, {"T"});
  const Value zero = Builder::of(model).integer_scalar(DType::I64, 0);
  model.output("y", recur(zero, x.dim(0), {x}, [](const Value& state, const Rows& rows) {
                 return state * 10 + rows[0];
               }));
  const Tensor digits(DType::I64, {3});
  std::ranges::copy(std::array{4, 2, 7}, digits.elements<int64_t>().begin());
  const Tensor y = CompiledModel(model).run({{"x", digits}})[0].second;
  EXPECT_THAT(y.elements<int64_t>(), testing::ElementsAre(0, 4, 42, 427));
}

TEST(Recurrence, ReadsConstantsInputsAndTemporariesAtEveryStep) {
  Random random;
  Model model;
  const Value x = model.input("x", f32, {"T", "B", 24});
  const Value weights = model.constant(random_tensor(f32, {24, 24}, random)) / 8;
  const Value mixing = model.input("mixing", f32, {24, 24});
  const Value gain = softmax(model.input("gain", f32, {24}), 0);
  const auto advance = [&](const Value& state, const Rows& rows) {
    const Value mixed =
        matmul(softmax(matmul(state, weights) + rows[0], -1), swap_axes(mixing, 0, 1));
    return tanh(mixed + gain);
  };
  const Value first = recur(model.input("h", f32, {"B", 24}), x.dim(0), {sin(x)}, advance);
  const Value again = recur(squeeze(slice(first, 0, x.dim(0), 1), {0}), x.dim(0),
                            {slice(first, 0, 1, x.dim(0))}, advance);
  model.output("y", again * gain);
  const CompiledModel compiled(model);
  for (const auto& [t, b] : {std::pair{0, 2}, {1, 1}, {9, 3}, {4, 0}, {3, 17}})
    EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"T", t}, {"B", b}}), {.relative = 1e-4}));
}

TEST(Recurrence, MayIgnoreItsStateOrKeepIt) {
  Model model;
  const Value x = model.input("x", DType::BF16, {"T", 3});
  const Value start = model.input("start", DType::BF16, {3});
  model.output("kept", recur(start, x.dim(0), {x}, [](const Value& s, const Rows&) { return s; }));
  model.output("last",
               recur(start, x.dim(0), {x, x}, [](const Value&, const Rows& r) { return r[1]; }));
  model.output("fixed", recur(start, 5, {}, [&](const Value&, const Rows&) { return -start; }));
  model.output("none", recur(start, 0, {-slice(x, 0, 0, 0)},
                             [&](const Value& s, const Rows& r) { return s + r[0]; }));
  const CompiledModel compiled(model);
  EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"T", 4}})));
}

TEST(Recurrence, TakesAStateWhoseSizeIsKnownToStayOnlyAtRunTime) {
  Model model;
  const Value x = model.input("x", f32, {"T", "M"});
  const Value start = model.input("start", f32, {"N"});
  model.output("y", recur(concat({start, start}, 0), x.dim(0), {x},
                          [](const Value& s, const Rows& rows) { return maximum(s, rows[0]); }));
  const CompiledModel compiled(model);
  for (const int m : {1, 6})
    EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"T", 4}, {"M", m}, {"N", 3}})));
}

TEST(Recurrence, HasTheSameKernelsAtAnyLength) {
  const auto kernels = [](const Dim& length) {
    Model model;
    const Value x = model.input("x", f32, {length, 8});
    model.output("y", recur(model.input("h", f32, {8}), length, {x},
                            [](const Value& h, const Rows& rows) { return tanh(h + rows[0]); }));
    return CompiledModel(model).artifact().kernels().size();
  };
  EXPECT_EQ(kernels(100'000), 2);
  EXPECT_EQ(kernels("T"), 2);
}

TEST(Choice, ReportsNoFaultOfTheIdleBranch) {
  Model model;
  const Value table = model.input("table", DType::I64, {4});
  const Value n = model.input("n", DType::I64, {});
  const auto look_up = [&] {
    return choose(
        equal(n, 0), [&] { return Rows{n - 1}; }, [&] { return Rows{take(table, n, 0) + 60 / n}; });
  };
  model.output("y", choose(less(n, 5), look_up, [&] { return Rows{-n}; })[0]);
  const CompiledModel compiled(model);
  const auto run = [&](int64_t number) {
    Tensor scalar(DType::I64, {});
    scalar.set_integer(0, number);
    return compiled.run({{"table", Tensor(DType::I64, {4})}, {"n", scalar}})[0].second.integer(0);
  };
  EXPECT_EQ(run(0), -1);
  EXPECT_EQ(run(3), 20);
  EXPECT_EQ(run(9), -9);
  EXPECT_THAT([&] { return run(4); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("index 4 is out of range")));
}

}  // namespace
}  // namespace braze::test
