// The inline math functions, through compiled kernels, against the C library in long double.
// BRAZE_MATH_SAMPLES sets the length of each sweep, and each test records the worst error it saw.

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <numbers>

#include "braze/primitives.h"
#include "ir/dtype.h"
#include "values/reference.h"

namespace braze::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
using Reals = std::vector<double>;
using Wide = long double;
using Unary = Value (*)(const Value&);

Tensor tensor_of(DType dtype, const Reals& values) {
  Tensor tensor(dtype, {std::ssize(values)});
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_real(i, values[i]);
  return tensor;
}

/// A formula of two vectors, compiled.
class Formula {
 public:
  template <typename Function>
  Formula(DType dtype, const std::string& target, Function function)
      : dtype_(dtype), compiled_(model_of(dtype, function), target) {}

  Tensor operator()(const Tensor& x, const Tensor& y) const {
    return compiled_.run({{"x", x}, {"y", y}})[0].second;
  }
  Tensor operator()(const Tensor& x) const { return (*this)(x, x); }
  Tensor operator()(const Reals& x) const { return (*this)(tensor_of(dtype_, x)); }

 private:
  template <typename Function>
  static Model model_of(DType dtype, Function function) {
    Model model;
    const Value x = model.input("x", dtype, {"n"}), y = model.input("y", dtype, {"n"});
    if constexpr (std::invocable<Function, Value>) {
      model.output("z", function(x));
    } else {
      model.output("z", function(x, y));
    }
    return model;
  }

  DType dtype_;
  CompiledModel compiled_;
};

class Math : public testing::TestWithParam<std::tuple<DType, std::string>> {
 protected:
  const DType dtype = std::get<0>(GetParam());
  const std::string target = std::get<1>(GetParam());
  const bool is_single = dtype == DType::F32;
  const double min_normal = is_single ? 0x1p-126 : 0x1p-1022;
  const double max_finite =
      is_single ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();

  [[nodiscard]] Reals special_values() const {
    Reals values = {0, 0.5, 1, 2, 3, 10, ulp(dtype, 0), min_normal, max_finite, kInfinity, kNaN};
    for (const double value : Reals(values)) values.push_back(-value);
    return values;
  }

  /// A random argument. It is equally likely to be any bit pattern, uniform within `reach` of 0, or
  /// such a number scaled down by a random power of two.
  double draw(double reach) {
    const double fraction = std::uniform_real_distribution<double>(-1, 1)(random_);
    const uint64_t bits = random_();
    switch (random_() % 3) {
      case 0:
        return is_single ? std::bit_cast<float>(static_cast<uint32_t>(bits))
                         : std::bit_cast<double>(bits);
      case 1:
        return fraction * reach;
      default:
        return std::ldexp(fraction * reach, -static_cast<int>(bits % 20));
    }
  }

  Reals sweep(double reach) {
    const char* samples = std::getenv("BRAZE_MATH_SAMPLES");
    Reals values(samples != nullptr ? std::stoul(samples) : 50'000);
    for (double& value : values) value = draw(reach);
    return values;
  }

  /// The error of `actual`, in ULPs. A wrong NaN, infinity or sign counts as an infinite error.
  [[nodiscard]] double error_of(double actual, Wide exact) const {
    const double rounded = round_to(dtype, static_cast<double>(exact));
    if (std::isnan(rounded)) return std::isnan(actual) ? 0 : kInfinity;
    if (std::isnan(actual) || std::signbit(actual) != std::signbit(rounded)) return kInfinity;
    if (std::isinf(rounded)) return actual == rounded ? 0 : kInfinity;
    return static_cast<double>(std::abs(actual - exact) / ulp(dtype, rounded));
  }

  template <typename Exact>
  void expect_within(double ulps, const Formula& formula, Exact exact, const Reals& xs,
                     const Reals& ys) {
    const Tensor x = tensor_of(dtype, xs), y = tensor_of(dtype, ys), z = formula(x, y);
    double worst = 0;
    for (int64_t i = 0; i < z.size(); ++i) {
      const double error = error_of(z.real(i), exact(x.real(i), y.real(i)));
      ASSERT_LE(error, ulps) << fmt::format("got {} at {:a}, {:a}", z.real(i), x.real(i),
                                            y.real(i));
      worst = std::max(worst, error);
    }
    RecordProperty("ulps", fmt::format("{:.2f}", worst));
  }

  /// Checks a function of one argument on `xs`, on special values, and all around `landmarks`.
  void expect_accurate(Unary function, Wide (*exact)(Wide), Reals xs, const Reals& landmarks = {}) {
    for (const double value : special_values()) xs.push_back(value);
    for (const double landmark : landmarks) {
      for (int step = -8; step <= 8; ++step) xs.push_back(landmark + step * ulp(dtype, landmark));
    }
    expect_within(
        4, Formula(dtype, target, function), [&](Wide x, Wide) { return exact(x); }, xs, xs);
  }

  void add_special_pairs(Reals& xs, Reals& ys) const {
    for (const double x : special_values()) {
      for (const double y : special_values()) {
        xs.push_back(x);
        ys.push_back(y);
      }
    }
  }

  /// Multiples of pi / 4, and the float32 and float64 that come closest to a multiple of pi / 2.
  static Reals right_angles() {
    Reals angles = {0x1.f37c8ap+95, 0x1.6ac5b262ca1ffp+849};
    for (int i = 1; i < 500; ++i) angles.push_back(i * std::numbers::pi / 4);
    return angles;
  }

 private:
  Random random_;
};

TEST_P(Math, Exp) {
  expect_accurate(exp, expl, sweep(is_single ? 110 : 760),
                  {std::log(min_normal), std::log(max_finite)});
}

TEST_P(Math, Log) { expect_accurate(log, logl, sweep(4), {1, std::numbers::sqrt2, min_normal}); }
TEST_P(Math, Tanh) { expect_accurate(tanh, tanhl, sweep(20)); }
TEST_P(Math, Erf) { expect_accurate(erf, erfl, sweep(7), {min_normal}); }
TEST_P(Math, Sin) { expect_accurate(sin, sinl, sweep(1000), right_angles()); }
TEST_P(Math, Cos) { expect_accurate(cos, cosl, sweep(1000), right_angles()); }

TEST_P(Math, Sigmoid) {
  expect_accurate(sigmoid, [](Wide x) { return 1 / (1 + expl(-x)); }, sweep(is_single ? 110 : 760),
                  {std::log(min_normal)});
}

TEST_P(Math, ExpBelowAMaximum) {
  Reals xs = sweep(is_single ? 110 : 760);
  for (double& x : xs) x = std::isnan(x) ? -kInfinity : -std::abs(x);
  xs.push_back(0);
  const Formula formula(dtype, target, [](const Value& x) { return exp(x - reduce_max(x, {0})); });
  expect_within(4, formula, [](Wide x, Wide) { return expl(x); }, xs, xs);
  EXPECT_TRUE(std::isnan(formula({-kInfinity, -kInfinity}).real(0)));
}

TEST_P(Math, Pow) {
  Reals xs = sweep(4), ys;
  // Exponents that spread the results over the whole range, half of them integers.
  for (const double x : xs) {
    const double y = draw(std::log(max_finite) * 1.1) / std::log(std::abs(x));
    ys.push_back(ys.size() % 2 == 0 ? y : std::round(y));
  }
  add_special_pairs(xs, ys);
  const Formula formula(dtype, target, [](const Value& x, const Value& y) { return pow(x, y); });
  expect_within(2, formula, powl, xs, ys);
}

TEST_P(Math, PowIsExactForWholeNumbersThatFit) {
  Reals xs, ys;
  for (int x = -40; x <= 40; ++x) {
    for (int y = 0; y < 50 && ulp(dtype, std::pow(x, y)) <= 1; ++y) {
      xs.push_back(x);
      ys.push_back(y);
    }
  }
  const Formula formula(dtype, target, [](const Value& x, const Value& y) { return pow(x, y); });
  expect_within(0, formula, powl, xs, ys);
}

TEST_P(Math, RemainderIsExact) {
  Reals xs = sweep(1000), ys = sweep(10);
  add_special_pairs(xs, ys);
  const Formula formula(dtype, target, [](const Value& x, const Value& y) { return x % y; });
  expect_within(0, formula, fmodl, xs, ys);
}

TEST_P(Math, BoundedFunctionsReachTheirBoundsAndNeverPassThem) {
  Reals xs = sweep(20);
  std::erase_if(xs, [](double x) { return std::isnan(x); });
  xs.insert(xs.begin(), {50, kInfinity});
  for (const Unary function : std::initializer_list<Unary>{erf, tanh, sigmoid}) {
    const Tensor z = Formula(dtype, target, function)(xs);
    EXPECT_EQ(z.real(0), 1);
    EXPECT_EQ(z.real(1), 1);
    for (int64_t i = 0; i < z.size(); ++i) ASSERT_LE(std::abs(z.real(i)), 1) << "at " << xs[i];
  }
}

TEST_P(Math, MaskedScoresGiveZeroWithoutUnderflowing) {
  const Tensor scores = tensor_of(dtype, {0, -750, -1e4, -1e9, -max_finite, -kInfinity});
  const auto shifted = [](const Value& x) { return exp(x - reduce_max(x, {0})); };
  for (const Formula& formula :
       {Formula(dtype, target, Unary{exp}), Formula(dtype, target, shifted)}) {
    std::feclearexcept(FE_UNDERFLOW);
    const Tensor z = formula(scores);
    EXPECT_FALSE(std::fetestexcept(FE_UNDERFLOW));
    for (int64_t i = 0; i < z.size(); ++i) EXPECT_EQ(z.real(i), i == 0 ? 1 : 0);
  }
}

TEST_P(Math, LongSumsDoNotDrift) {
  constexpr int64_t kLength = 400'000;
  for (const int axis : {0, 1}) {
    Model model;
    model.output("y", reduce_sum(model.input("x", dtype, {"M", "N"}), {axis}));
    const CompiledModel compiled(model, target);
    Tensor x(dtype, {axis == 0 ? kLength : 1, axis == 0 ? 1 : kLength});
    for (int64_t i = 0; i < kLength; ++i) x.set_real(i, 0.1);
    const double sum = x.real(0) * kLength;
    EXPECT_NEAR(compiled.run({{"x", x}})[0].second.real(0), sum, 32 * ulp(dtype, sum));
    x.set_real(1000, kInfinity);
    EXPECT_EQ(compiled.run({{"x", x}})[0].second.real(0), kInfinity);
  }
}

std::string case_name(const testing::TestParamInfo<Math::ParamType>& info) {
  const auto& [dtype, target] = info.param;
  return fmt::format("{}_{}", name_of(dtype), target.substr(target.rfind('-') + 1));
}

INSTANTIATE_TEST_SUITE_P(, Math,
                         testing::Combine(testing::Values(DType::F32, DType::F64),
                                          testing::ValuesIn(targets())),
                         case_name);

TEST(HalfCasts, AreRightForEveryHalfAndAroundEveryTie) {
  for (const DType half : {DType::F16, DType::BF16}) {
    Tensor halves(half, {1 << 16});
    Reals singles = {std::bit_cast<float>(0x7fff'ffffU), std::bit_cast<float>(0xffff'ffffU)};
    for (int bits = 0; bits < halves.size(); ++bits) {
      halves.elements<uint16_t>()[bits] = bits;
      const double value = halves.real(bits);
      if (!std::isfinite(value)) continue;
      const double tie = value + std::copysign(ulp(half, value) / 2, value);
      const double step = ulp(DType::F32, tie);
      singles.insert(singles.end(), {value, tie - step, tie, tie + step});
    }
    Model model;
    model.output("widened", cast(model.input("halves", half, {"m"}), DType::F32));
    model.output("narrowed", cast(model.input("singles", DType::F32, {"n"}), half));
    const NamedTensors inputs = {{"halves", halves}, {"singles", tensor_of(DType::F32, singles)}};
    for (const std::string& target : targets())
      EXPECT_TRUE(CompiledModel(model, target).agrees(inputs));
  }
}

}  // namespace
}  // namespace braze::test
