// At the default precision, each operator rounds as it is written. These tests use real floats:
// zeros, ties, equal operands, outliers, subnormals, NaN and infinities.

#include <array>
#include <cmath>

#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "values/reference.h"

namespace braze::test {
namespace {

constexpr DType f32 = DType::F32;
constexpr DType f16 = DType::F16;
constexpr std::array kNumbers = {1.0, 2.0, 3.0, 10.0, 255.0, 1000.0, 0.1, -7.0, 1e-3, 0x1p-20};

template <typename Items>
auto pick(const Items& items, Random& random) {
  return items[random() % std::size(items)];
}

Tensor tensor_of(DType dtype, const std::vector<int64_t>& shape, const std::vector<double>& cycle) {
  Tensor tensor(dtype, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_real(i, cycle[i % cycle.size()]);
  return tensor;
}

Tensor result_of(const Model& model, const std::string& target, const NamedTensors& inputs) {
  return CompiledModel(model, target).run(inputs)[0].second;
}

/// Mixes special values and repeats into `inputs`. A quarter of the positions get the same value in
/// every input.
void make_awkward(NamedTensors& inputs, int seed) {
  constexpr std::array<double, 9> kSpecial = {0,     -0.0, 1e6,      -1e30,    3e38,
                                              1e-40, NAN,  INFINITY, -INFINITY};
  Random own(seed);
  for (auto& [name, tensor] : inputs) {
    Random shared(seed);
    for (int64_t i = 0; i < tensor.size(); ++i) {
      const double common = std::normal_distribution()(shared);
      const uint64_t kind = shared() % 4 == 0 ? 0 : 1 + own() % 8;
      if (kind == 0) tensor.set_real(i, common);
      if (kind == 1) tensor.set_real(i, pick(kSpecial, own));
      if (kind == 2) tensor.set_real(i, pick(kNumbers, own));
      if (kind == 3 && i > 0) tensor.set_real(i, tensor.real(i - 1));
    }
  }
}

/// One more step of exactly rounded operators. A sum of two terms has only one order.
Value random_step(const std::vector<Value>& values, Random& random) {
  const Value& a = values[values.size() - 1 - random() % 3];
  const Value b = pick(values, random), c = pick(values, random);
  const double number = pick(kNumbers, random);
  switch (random() % 14) {
    case 0:
      return a * b + c;
    case 1:
      return c - a * b;
    case 2:
      return a * a - b * b;
    case 3:
      return a * number + b;
    case 4:
      return 1 - a / number;
    case 5:
      return a / b;
    case 6:
      return number / a - b;
    case 7:
      return sqrt(abs(a)) * b;
    case 8:
      // Adding 0 hides which of two zeros was chosen.
      return maximum(a, b) + 0;
    case 9:
      return where(less(a, b), c, -a);
    case 10:
      return floor(a / number) * number - a;
    case 11:
      return (a + b) + c;
    case 12:
      // The interpreter's pow is the C library's, whose float64 is not always the nearest.
      return (a.dtype() == f32 ? pow(a, 2) : a * a) - b * c;
    default: {
      const Value zero = filled(a, {"M", "N"}, 0);
      const auto pair = [&](const Value& first, const Value& second) {
        return concat({unsqueeze(first + zero, {0}), unsqueeze(second + zero, {0})}, 0);
      };
      return squeeze(reduce_sum(pair(a, b) * pair(b, -a * 1.5), {0}), {0});
    }
  }
}

TEST(Rounding, RandomGraphsOfExactOperatorsGiveTheUnfusedBits) {
  constexpr int kSteps = 8;
  for (int seed = 0; seed < random_graph_count() / 4; ++seed) {
    Random random(seed);
    const DType dtype = seed % 4 == 3 ? DType::F64 : f32;
    Model model;
    std::vector values = {model.input("row", dtype, {"M", 1}), model.input("a", dtype, {"M", "N"}),
                          model.input("b", dtype, {"M", "N"})};
    for (int step = 0; step < kSteps; ++step) {
      values.push_back(random_step(values, random));
      if (step % 3 == 1) model.output(std::to_string(step), values.back());
    }
    const CompiledModel compiled(model, targets()[seed % targets().size()]);
    NamedTensors inputs = compiled.random_inputs({{"M", 9}, {"N", 75}});
    make_awkward(inputs, seed);
    EXPECT_TRUE(compiled.agrees(inputs)) << "seed " << seed;
  }
}

class OnEveryTarget : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Rounding, OnEveryTarget, testing::ValuesIn(targets()));

TEST_P(OnEveryTarget, ANumberOverItselfIsOne) {
  Model model;
  const Value x = model.input("x", f32, {"N"});
  for (const double c : kNumbers) model.output(std::to_string(c), sqrt(1 - x / c));
  const Tensor numbers = tensor_of(f32, {kNumbers.size()}, {kNumbers.begin(), kNumbers.end()});
  const auto outputs = CompiledModel(model, GetParam()).run({{"x", numbers}});
  for (int i = 0; i < std::ssize(kNumbers); ++i) EXPECT_EQ(outputs[i].second.real(i), 0);
}

TEST_P(OnEveryTarget, ACompositesLastProductRoundsBeforeTheNextOperator) {
  Model model;
  const Value x = model.input("x", f32, {"N"}), copy = model.input("copy", f32, {"N"});
  model.output("y", silu(x) - silu(copy));
  Random random;
  const Tensor values = random_tensor(f32, {100}, random);
  const Tensor y = result_of(model, GetParam(), {{"x", values}, {"copy", values}});
  for (int64_t i = 0; i < y.size(); ++i) ASSERT_EQ(y.real(i), 0);
}

TEST_P(OnEveryTarget, RunningSumsAndProductsDoNotDrift) {
  constexpr int64_t kLength = 50'000;
  for (const int axis : {0, 1}) {
    Model model;
    const Value x = model.input("x", f32, {"M", "N"});
    model.output("sums", cumulative_sum(x, axis));
    model.output("products", cumulative_prod(1 + x * 0x1p-10, axis));
    const Tensor tenths = tensor_of(f32, {axis == 0 ? kLength : 2, axis == 0 ? 2 : kLength}, {0.1});
    EXPECT_TRUE(CompiledModel(model, GetParam()).agrees({{"x", tenths}}, {.ulps = 1}));
  }
}

TEST_P(OnEveryTarget, TheLogOfAnUnlikelyClassIsFiniteDownToTheLastSubnormal) {
  Model model;
  const Value x = model.input("x", f32, {"N"});
  model.output("of_softmax", log(softmax(x, 0)));
  model.output("of_exp", log(exp(x)));
  const Tensor scores = tensor_of(f32, {7}, {0, -80, -87.2, -88, -95, -103, -105});
  EXPECT_TRUE(CompiledModel(model, GetParam()).agrees({{"x", scores}}, {.absolute = 1e-3}));
}

TEST_P(OnEveryTarget, AttentionTakesAnyValuesThatItsUnfusedFormDoes) {
  Model model;
  const Value q = model.input("q", f32, {"T", 8}), k = model.input("k", f32, {8, "S"});
  model.output("y", matmul(softmax(matmul(q, k) / 30, 1), model.input("v", f32, {"S", 8})));
  const CompiledModel compiled(model, GetParam());
  ASSERT_EQ(compiled.artifact().kernels().size(), attention_kernels(GetParam()));
  for (const int64_t queries : {1, 20}) {
    for (const double size : {3e38, 1e-33}) {
      NamedTensors inputs = compiled.random_inputs({{"T", queries}, {"S", 300}});
      inputs["v"] = tensor_of(f32, {300, 8}, {size, size / 2, size * 0.9});
      EXPECT_TRUE(compiled.agrees(inputs, {.relative = 1e-5})) << size;
    }
  }
}

TEST_P(OnEveryTarget, AttentionKeepsATinyWeightOfAHugeValue) {
  Model model;
  const Value q = model.input("q", f32, {"T", 2}), k = model.input("k", f32, {2, "S"});
  model.output("y", matmul(softmax(matmul(q, k), 1), model.input("v", f32, {"S", 2})));
  std::vector<double> keys(1024, -300), values(2048, 1);
  // The scores are 0, -84 and -95, and the last one's weight is subnormal.
  keys[0] = 0, keys[700] = -42, keys[900] = -47.5;
  values[1400] = 1e37, values[1801] = 3e38;
  const CompiledModel compiled(model, GetParam());
  for (const int64_t queries : {1, 20}) {
    EXPECT_TRUE(compiled.agrees({{"q", tensor_of(f32, {queries, 2}, {1})},
                                 {"k", tensor_of(f32, {2, 1024}, keys)},
                                 {"v", tensor_of(f32, {1024, 2}, values)}},
                                {.relative = 1e-5}));
  }
}

TEST_P(OnEveryTarget, AHalfHasOneValueInEveryKernel) {
  for (const bool is_output : {false, true}) {
    Model model;
    const Value x = model.input("x", f16, {"M", "N"}) * 1.7;
    // The two maxima cannot share a kernel with each other.
    const Value of_rows = reduce_max(x, {1}), of_columns = reduce_max(x, {0});
    model.output("gaps", reduce_max(reduce_min(of_rows - x, {1}), {0}));
    model.output("roots", sqrt(of_rows - x) + sqrt(of_columns - x));
    if (is_output) model.output("of_columns", of_columns);
    const CompiledModel compiled(model, GetParam());
    ASSERT_GT(compiled.artifact().kernels().size(), 1);
    const auto outputs = compiled.run(compiled.random_inputs({{"M", 30}, {"N", 40}}));
    EXPECT_EQ(outputs[0].second.real(0), 0);
    for (int64_t i = 0; i < outputs[1].second.size(); ++i) ASSERT_GE(outputs[1].second.real(i), 0);
  }
}

TEST_P(OnEveryTarget, HalvesStayFloat32WithinAKernel) {
  for (const int axis : {0, 1}) {
    Model model;
    const Value x = model.input("x", f16, {"M", "N"});
    const Value centred = x - mean(x, {axis});
    const Value count = cast(size_scalar(x, x.dim(axis)), f16);
    model.output("y", centred / sqrt(reduce_sum(pow(centred, 2), {axis}) / count + 1e-5));
    const Tensor y =
        result_of(model, GetParam(), {{"x", tensor_of(f16, {2, 2}, {256, -256, -256, 256})}});
    for (int i = 0; i < 4; ++i) EXPECT_EQ(y.real(i), i % 3 == 0 ? 1 : -1);
  }
}

TEST_P(OnEveryTarget, ACastThatTheModelWroteRounds) {
  Model model;
  const Value x = model.input("x", f32, {"N"});
  model.output("y", x - cast(cast(x, f16), f32));
  const CompiledModel compiled(model, GetParam());
  EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"N", 40}})));
}

TEST_P(OnEveryTarget, AHalfEqualsItsMaximumThatWasStored) {
  Model model;
  const Value x = model.input("a", f16, {"M", "N"}) * model.input("b", f16, {"M", "N"});
  const Value peak = reduce_max(x, {0, 1});
  model.output("peak", peak);
  model.output("is_peak", equal(x, peak));
  model.output("place", argmax(x, 1));
  const CompiledModel compiled(model, GetParam());
  EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"M", 5}, {"N", 30}})));
}

}  // namespace
}  // namespace braze::test
