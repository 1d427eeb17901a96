#include <gmock/gmock.h>

#include "braze/ops.h"
#include "frontend/builder/builder.h"
#include "frontend/ops/control_flow.h"
#include "frontend/ops/positions.h"
#include "values/recurrence.h"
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
    const auto advance = [](const Rows& state, const Rows& rows) {
      const Value next = tanh(state[0] + rows[0]);
      return Iteration{{next}, {next}};
    };
    model.output("y",
                 loop_over(Builder::of(x), length, {model.input("h", f32, {8})}, {x}, advance)[1]);
    return CompiledModel(model).artifact().kernels().size();
  };
  EXPECT_LE(kernels(100'000), 2);
  EXPECT_EQ(kernels("T"), kernels(100'000));
}

TEST(Choice, ReportsNoFaultOfTheIdleBranch) {
  Model model;
  const Value table = model.input("table", DType::I64, {4});
  const Value n = model.input("n", DType::I64, {});
  const auto look_up = [&] {
    return cond(
        equal(n, 0), [&] { return Rows{n - 1}; }, [&] { return Rows{take(table, n, 0) + 60 / n}; });
  };
  model.output("y", cond(less(n, 5), look_up, [&] { return Rows{-n}; })[0]);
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

Tensor number(int64_t value) {
  Tensor scalar(DType::I64, {});
  scalar.set_integer(0, value);
  return scalar;
}

auto Fails(const std::string& part) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(part));
}

TEST(Choice, MayGiveAnotherShapeInEachBranchAndAssumeWhatOnlyItNeeds) {
  Model model;
  const Value a = model.input("a", f32, {"N", 3});
  const Value b = model.input("b", f32, {"M", 3});
  const Value joins = greater(model.input("mode", DType::I64, {}), 0);
  const Rows results = cond(
      joins, [&] { return Rows{concat({a, b}, 0), a}; },
      [&] { return Rows{matmul(swap_axes(a, 0, 1), b), exp(a)}; });
  model.output("y", results[0]);
  model.output("total", reduce_sum(results[0], {0}) + results[1]);
  const CompiledModel compiled(model);
  const auto inputs = [&](int64_t mode, int64_t n, int64_t m) {
    NamedTensors given = compiled.random_inputs({{"N", n}, {"M", m}});
    given["mode"] = number(mode);
    return given;
  };
  EXPECT_TRUE(compiled.agrees(inputs(1, 2, 5), {.relative = 1e-5}));
  EXPECT_TRUE(compiled.agrees(inputs(1, 0, 0), {.relative = 1e-5}));
  EXPECT_TRUE(compiled.agrees(inputs(0, 4, 4), {.relative = 1e-5}));
  EXPECT_THAT([&] { return compiled.run(inputs(0, 2, 5)); }, Fails("N = 2, M = 5"));
}

TEST(Choice, KeepsItsValuesToItself) {
  Model model;
  const Value x = model.input("x", f32, {});
  Rows inner;
  cond(less(x, 0), [&] { return inner = {-x}; }, [&] { return Rows{x}; });
  EXPECT_THAT([&] { return inner[0] + 1; }, Fails("outside the branch or loop that made it"));
}

TEST(While, NestsAndStopsWhenItsDataSay) {
  Model model;
  const Value limit = model.input("limit", DType::I64, {});
  const Value one = Builder::of(model).integer_scalar(DType::I64, 1);
  const auto collatz_steps = [&](const Value& start) {
    return while_loop([](const Rows& s) { return not_equal(s[0], 1); },
                      [](const Rows& s) {
                        return Rows{where(equal(s[0] % 2, 0), s[0] / 2, 3 * s[0] + 1), s[1] + 1};
                      },
                      {start, one - 1})[1];
  };
  const auto append = [&](const Rows& s) {
    return Rows{s[0] + 1, concat({s[1], reshape(collatz_steps(s[0]), {1})}, 0)};
  };
  model.output("steps", while_loop([&](const Rows& s) { return less_equal(s[0], limit); }, append,
                                   {one, arange(model, 0)})[1]);
  const CompiledModel compiled(model);
  EXPECT_THAT(compiled.run({{"limit", number(7)}})[0].second.elements<int64_t>(),
              testing::ElementsAre(0, 1, 7, 2, 5, 8, 16));
  EXPECT_EQ(compiled.run({{"limit", number(0)}})[0].second.size(), 0);
}

TEST(While, MayExchangeWhatItCarriesAndStackMoreThanItFirstHadRoomFor) {
  Model model;
  const Value limit = model.input("limit", DType::I64, {});
  const Rows start = {model.input("a", DType::I32, {300}), model.input("b", DType::I32, {300})};
  const Rows results = loop(Builder::of(model), {}, start, [&](const Index& step, const Rows& s) {
    return Iteration{
        {s[1], s[0]}, {s[0] + s[1] * 2}, truth_of(less(size_scalar(limit, step), limit))};
  });
  for (size_t i = 0; i < results.size(); ++i) model.output(std::to_string(i), results[i]);
  const CompiledModel compiled(model);
  for (const int steps : {0, 1, 40, 3}) {
    NamedTensors inputs = compiled.random_inputs({});
    inputs["limit"] = number(steps);
    EXPECT_TRUE(compiled.agrees(inputs));
  }
}

TEST(While, ChangesWhatItCarriesInPlace) {
  Model model;
  const Value rows = model.input("rows", f32, {"T", 8});
  const auto write_row = [&](const Index& step, const Rows& s) {
    return Iteration{{scatter(s[0], {size_scalar(rows, step), 1}, exp(slice(rows, 0, step, 1)))}};
  };
  model.output("y", loop(Builder::of(model), {rows.dim(0)}, {-rows}, write_row)[0] * 2);
  const CompiledModel compiled(model);
  EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"T", 5}}), {.relative = 1e-6}));
  EXPECT_EQ(compiled.artifact().kernels().size(), 3);
}

TEST(While, NeedsRowsOfOneShape) {
  Model model;
  const Value x = model.input("x", f32, {"N"});
  const auto prefix = [&](const Index& step, const Rows&) {
    return Iteration{{}, {slice(x, 0, 0, step + 1)}};
  };
  model.output("y", loop(Builder::of(model), {x.dim(0)}, {}, prefix)[0]);
  const CompiledModel compiled(model);
  EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"N", 1}})));
  EXPECT_THAT([&] { return compiled.run(compiled.random_inputs({{"N", 2}})); },
              Fails("needs rows of one shape"));
}

TEST(ComputedSizes, AreReadOnceForEqualFormulasAndOnlyWhereTheyAreUnknown) {
  Model model;
  const Value x = model.input("x", f32, {"N"});
  const auto shape = [&] {
    return concat(
        {reduce_sum(cast(less(x, 0), DType::I64), {0}), reshape(size_scalar(x, "N"), {1})}, 0);
  };
  const Shape sizes = sizes_of(shape());
  EXPECT_EQ(sizes[1], Dim("N"));
  EXPECT_EQ(sizes_of(shape()), sizes);
}

TEST(ComputedSizes, FailTheRunIfTheyAreNegativeOrAbsurd) {
  Model model;
  const Index n = size_from(model.input("n", DType::I64, {}));
  model.output("y", reduce_sum(cumulative_sum(arange(model, n * n), 0), {0}));
  const CompiledModel compiled(model);
  const auto run = [&](int64_t size) { return compiled.run({{"n", number(size)}}); };
  EXPECT_THAT([&] { return run(-1); }, Fails("is -1, and must be at least 0"));
  EXPECT_THAT([&] { return run(INT64_MAX); }, Fails("must be at most"));
  EXPECT_THAT([&] { return run(int64_t{1} << 40); }, Fails("overflow"));
  EXPECT_EQ(run(2)[0].second.integer(0), 10);
}

}  // namespace
}  // namespace braze::test
