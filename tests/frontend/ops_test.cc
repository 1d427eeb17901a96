#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "frontend/ops/arithmetic.h"
#include "frontend/ops/math.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/reductions.h"
#include "frontend/ops/rounding.h"
#include "frontend/ops/softmax.h"
#include "frontend/passes/passes.h"
#include "ir/interpreter/interpreter.h"

namespace braze {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::IsNan;
using testing::ThrowsMessage;

using Numbers = std::vector<double>;

/// A model of one input, a vector `x` of any length.
class OfVector {
 public:
  template <typename Formula>
  explicit OfVector(Formula formula, DType dtype = DType::F32) : dtype_(dtype) {
    Model model;
    model.output("y", formula(model.input("x", dtype, {"n"})));
    graph_ = infer_shapes(Builder::of(model));
  }

  /// The result's elements, with every step rounded as compiled code rounds it.
  Numbers operator()(const Numbers& elements) const {
    Tensor x(dtype_, {std::ssize(elements)});
    for (int64_t i = 0; i < x.size(); ++i) x.set_real(i, elements[i]);
    const NodeId output = graph_.outputs.front().node;
    const Tensor y = interpret(graph_, {{"x", x}}, {&output, 1}, Floats::Declared).front();
    Numbers result;
    for (int64_t i = 0; i < y.size(); ++i) result.push_back(y.real(i));
    return result;
  }

  [[nodiscard]] bool accepts_length(int64_t length) const {
    return std::ranges::all_of(graph_.requirements, [&](const Requirement& requirement) {
      return evaluate(requirement.slack, [&](const Atom&) { return length; }) >= 0;
    });
  }

 private:
  DType dtype_;
  Graph graph_;
};

Numbers counting(int64_t length) {
  Numbers numbers;
  for (int64_t i = 0; i < length; ++i) numbers.push_back(static_cast<double>(i));
  return numbers;
}

auto relatively_near(double expected) {
  return testing::DoubleNear(expected, std::abs(expected) * 1e-6);
}

TEST(Softmax, SurvivesLargeScoresAndMasks) {
  const OfVector f([](const Value& x) { return softmax(x, 0); });
  EXPECT_THAT(f({1e4, -kInfinity, 1e4}), ElementsAre(0.5, 0, 0.5));
  EXPECT_THAT(f({-kInfinity}), ElementsAre(IsNan()));
}

TEST(Softmax, TheMaskedFormGivesZerosForARowWithNothingVisible) {
  const OfVector f([](const Value& x) { return masked_softmax(x, 0); });
  EXPECT_THAT(f({-kInfinity, -kInfinity}), ElementsAre(0, 0));
  EXPECT_THAT(f({-kInfinity, 3}), ElementsAre(0, 1));
}

TEST(LogSoftmax, KeepsWhatSoftmaxWouldFlushToZero) {
  const OfVector f([](const Value& x) { return log_softmax(x, 0); });
  EXPECT_THAT(f({0, -500}), ElementsAre(0, -500));
}

TEST(LogSumExp, PassesInfinitiesThrough) {
  const OfVector f([](const Value& x) { return log_sum_exp(x, {0}); });
  EXPECT_THAT(f({1000, 1000}), ElementsAre(relatively_near(1000 + std::log(2))));
  EXPECT_THAT(f({kInfinity, 1}), ElementsAre(kInfinity));
  EXPECT_THAT(f({}), ElementsAre(-kInfinity));
}

TEST(Mean, OfHalvesDoesNotOverflow) {
  const OfVector f([](const Value& x) { return mean(x, {0}); }, DType::F16);
  EXPECT_THAT(f({60000, 60000, 60000}), ElementsAre(60000));
  EXPECT_THAT(f({}), ElementsAre(IsNan()));
}

TEST(Variance, IsAccurateWhenTheMeanDwarfsTheSpread) {
  const OfVector f([](const Value& x) { return variance(x, {0}); });
  EXPECT_THAT(f({100001, 99999}), ElementsAre(1));
}

TEST(LayerNorm, CentresAConstantRowToExactlyZero) {
  const OfVector f([](const Value& x) { return layer_norm(x, {0}); });
  for (size_t n : {1, 3, 41, 500}) EXPECT_EQ(f(Numbers(n, 777)), Numbers(n, 0));
}

TEST(RmsNorm, OfHalvesSquaresInFloat32) {
  const OfVector f([](const Value& x) { return rms_norm(x, {0}); }, DType::F16);
  EXPECT_THAT(f({1000, -1000}), ElementsAre(1, -1));
}

TEST(Argmax, FindsTheFirstExtremeOrTheFirstNan) {
  const OfVector first([](const Value& x) { return argmax(x, 0); });
  const OfVector last([](const Value& x) { return position_of_min(x, 0, Tie::Last); });
  EXPECT_THAT(first({1, 7, 7, 2}), ElementsAre(1));
  EXPECT_THAT(first({9, 1, NAN, NAN}), ElementsAre(2));
  EXPECT_THAT(last({1, 7, 1, 2}), ElementsAre(2));
  EXPECT_FALSE(first.accepts_length(0));
}

TEST(Elementary, FunctionsKeepTheirRelativeAccuracy) {
  const auto check = [](Value (*formula)(const Value&), double (*exact)(double),
                        const Numbers& xs) {
    const OfVector f(formula);
    for (double x : xs) {
      EXPECT_THAT(f({x}), ElementsAre(relatively_near(exact(round_to(DType::F32, x))))) << x;
    }
  };
  check(log1p, std::log1p, {-0.99, -1e-5, 1e-20, 1e-7, 3, 1e30});
  check(expm1, std::expm1, {-100, -1e-5, 1e-20, 0.99, 1, 80});
  check(sinh, std::sinh, {-89, -1e-9, 0.5, 20});
  check(cosh, std::cosh, {-89, 0, 0.5, 20});
  check(softplus, [](double x) { return std::log1p(std::exp(x)); }, {-80, -20, 0, 20, 200});
}

TEST(FloorMod, TakesTheSignOfTheDivisor) {
  const auto by = [](int64_t divisor) {
    return OfVector([=](const Value& x) { return floor_mod(x, size_scalar(x, divisor)); },
                    DType::I64);
  };
  EXPECT_THAT(by(3)({-4, -3, 4}), ElementsAre(2, 0, 1));
  EXPECT_THAT(by(-3)({-4, -3, 4}), ElementsAre(-1, 0, -2));
}

/// ONNX's definition of a slice of 0, 1, ... `size - 1`, as a loop.
Numbers sliced(int64_t size, int64_t start, int64_t stop, int64_t step) {
  if (size == 0) return {};
  const int64_t last = step > 0 ? size : size - 1;
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, last);
  stop = std::clamp<int64_t>(stop < 0 ? stop + size : stop, step > 0 ? 0 : -1, last);
  Numbers result;
  for (int64_t i = start; step > 0 ? i < stop : i > stop; i += step) {
    result.push_back(static_cast<double>(i));
  }
  return result;
}

TEST(SliceBetween, ClampsItsBoundsAtEveryLength) {
  const std::vector<int64_t> bounds = {INT64_MIN, -4, -1, 0, 1, 3, INT64_MAX};
  for (int64_t step : {-2, -1, 1, 3}) {
    for (int64_t start : bounds) {
      for (int64_t stop : bounds) {
        const OfVector f([&](const Value& x) { return slice_between(x, 0, start, stop, step); });
        for (int64_t n = 0; n < 7; ++n) {
          SCOPED_TRACE(fmt::format("[{}:{}:{}] of {}", start, stop, step, n));
          ASSERT_TRUE(f.accepts_length(n));
          ASSERT_THAT(f(counting(n)), ElementsAreArray(sliced(n, start, stop, step)));
        }
      }
    }
  }
}

TEST(SliceBetween, GivesEqualLengthsOneForm) {
  Model model;
  const Value x = model.input("x", DType::F32, {"n"});
  EXPECT_EQ(slice_between(x, 0, 0, INT64_MAX).dim(0), x.dim(0));
  EXPECT_EQ(slice_between(x, 0, -1, INT64_MIN, -1).dim(0), x.dim(0));
  EXPECT_EQ(slice_between(x, 0, 1, INT64_MAX).dim(0), slice_between(x, 0, 0, -1).dim(0));
  EXPECT_EQ(slice_between(x, 0, -3, INT64_MAX).dim(0), slice_between(x, 0, 0, 3).dim(0));
}

TEST(Pad, FillsOrCropsByTheSignOfEachAmount) {
  const OfVector to_three([](const Value& x) { return pad(x, 0, 1, 3 - x.dim(0), 9); });
  EXPECT_THAT(to_three({5}), ElementsAre(9, 5, 9, 9));
  EXPECT_THAT(to_three({1, 2, 3, 4, 5}), ElementsAre(9, 1, 2, 3));
  const OfVector shifted([](const Value& x) { return pad(x, 0, -3, 2, 9); });
  EXPECT_THAT(shifted({1, 2}), ElementsAre(9));
}

TEST(Pad, BordersRepeatWhenLongerThanTheAxis) {
  const auto with = [](Border border) {
    return OfVector([=](const Value& x) { return pad_with_own(x, 0, 4, 3, border); });
  };
  EXPECT_THAT(with(Border::Edge)({1, 2, 3}), ElementsAre(1, 1, 1, 1, 1, 2, 3, 3, 3, 3));
  EXPECT_THAT(with(Border::Reflect)({1, 2, 3}), ElementsAre(1, 2, 3, 2, 1, 2, 3, 2, 1, 2));
  EXPECT_THAT(with(Border::Wrap)({1, 2, 3}), ElementsAre(3, 1, 2, 3, 1, 2, 3, 1, 2, 3));
  EXPECT_EQ(with(Border::Reflect)({7}), Numbers(8, 7));
}

TEST(Tile, RepeatsTheWholeBySymbolicCounts) {
  const OfVector f([](const Value& x) { return tile(x, {x.dim(0)}); });
  EXPECT_THAT(f({4, 5}), ElementsAre(4, 5, 4, 5));
}

TEST(Take, AtAKnownIndexIsAViewWithARequirement) {
  const OfVector f([](const Value& x) { return take(x, size_scalar(x, -2), 0); });
  EXPECT_THAT(f({4, 5, 6}), ElementsAre(5));
  EXPECT_TRUE(f.accepts_length(2));
  EXPECT_FALSE(f.accepts_length(1));
}

TEST(Matmul, FollowsTheShapeRulesOfNumPy) {
  const auto shape_of_product = [](const Shape& a, const Shape& b) {
    Model model;
    return to_string(
        matmul(model.input("a", DType::F32, a), model.input("b", DType::F32, b)).shape());
  };
  EXPECT_EQ(shape_of_product({"k"}, {"k"}), "[]");
  EXPECT_EQ(shape_of_product({"b", "m", "k"}, {"k"}), "[b, m]");
  EXPECT_EQ(shape_of_product({"k"}, {"b", "k", "n"}), "[b, n]");
  EXPECT_EQ(shape_of_product({"b", 1, "m", "k"}, {"h", "k", "n"}), "[b, h, m, n]");
  EXPECT_THAT([&] { shape_of_product({2, 3}, {4, 5}); },
              ThrowsMessage<Error>(HasSubstr("inner dimensions differ")));
}

TEST(Axes, CannotBeNamedTwice) {
  Model model;
  const Value x = model.input("x", DType::F32, {"n"});
  EXPECT_THAT([&] { unsqueeze(x, {2, -1}); }, ThrowsMessage<Error>(HasSubstr("2 is named twice")));
}

}  // namespace
}  // namespace braze
