// Every elementwise op, cast, reduction and product, on every dtype that it takes.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "braze/primitives.h"
#include "ir/dtype.h"
#include "values/reference.h"

namespace braze::test {
namespace {

/// Lengths that are empty, shorter than a vector, whole vectors, and vectors with a tail.
constexpr std::array<int64_t, 6> kLengths = {0, 1, 3, 64, 77, 1001};

/// The values where an implementation is most likely to slip.
Tensor edge_values(DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const std::vector<double> reals = {0,    -0.0,  0.5,   -0.5,      1,          -1,      1.5,
                                     2.5,  -3,    255.5, 65504,     0x1.8p31,   -0x1p31, 0x1.8p63,
                                     1e-6, 1e-40, 3e38,  kInfinity, -kInfinity, NAN};
  if (is_float(dtype)) {
    Tensor edges(dtype, {std::ssize(reals)});
    for (int64_t i = 0; i < edges.size(); ++i) edges.set_real(i, reals[i]);
    return edges;
  }
  const int64_t width = int64_t{8} * size_of(dtype);
  const int64_t low = lowest_integer(dtype), high = highest_integer(dtype);
  const std::vector<int64_t> integers = {0,         1,     -1,        2,   -2,      3,        7,
                                         width - 1, width, width + 1, low, low + 1, high - 1, high};
  Tensor edges(dtype, {std::ssize(integers)});
  for (int64_t i = 0; i < edges.size(); ++i) edges.set_integer(i, integers[i]);
  return edges;
}

void copy_element(const Tensor& from, int64_t i, const Tensor& to, int64_t j) {
  const int size = size_of(from.dtype());
  std::copy_n(&from.bytes()[i * size], size, &to.bytes()[j * size]);
}

class EveryDType : public testing::TestWithParam<DType> {
 protected:
  const DType dtype = GetParam();
  Model model;

  /// Runs a model of the vectors x and y: on every pair of edge values, then on random ones.
  void expect_elementwise_agreement(Tolerance tolerance = {}) {
    const Tensor edges = edge_values(dtype);
    const Tensor xs(dtype, {edges.size() * edges.size()}), ys(dtype, xs.shape());
    for (int64_t i = 0; i < xs.size(); ++i) {
      copy_element(edges, i / edges.size(), xs, i);
      copy_element(edges, i % edges.size(), ys, i);
    }
    for (const std::string& target : targets()) {
      const CompiledModel compiled(model, target);
      EXPECT_TRUE(compiled.agrees({{"x", xs}, {"y", ys}}, tolerance));
      for (const int64_t n : kLengths) {
        EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"n", n}}), tolerance));
      }
    }
  }

  std::pair<Value, Value> vectors() {
    return {model.input("x", dtype, {"n"}), model.input("y", dtype, {"n"})};
  }

  /// A random tensor. Its floats are small whole numbers, so that the order of a sum cannot matter.
  Tensor summable(const std::vector<int64_t>& shape) {
    return is_float(dtype) ? random_integers(dtype, shape, -4, 4, random_)
                           : random_tensor(dtype, shape, random_);
  }

 private:
  Random random_;
};

class EveryNumber : public EveryDType {};
class EveryFloat : public EveryDType {};

TEST_P(EveryDType, ExactOps) {
  const auto [x, y] = vectors();
  model.output("minimum", minimum(x, y));
  model.output("maximum", maximum(x, y));
  model.output("equal", equal(x, y));
  model.output("less", less(x, y));
  model.output("less_equal", less_equal(x, y));
  model.output("where", where(less(y, x), x, y));
  if (dtype != DType::Bool) {
    const Value divisor = is_float(dtype) ? y : where(equal(y, 0), 1, y);
    model.output("neg", -x);
    model.output("abs", abs(x));
    model.output("add", x + y);
    model.output("sub", x - y);
    model.output("mul", x * y);
    model.output("div", x / divisor);
    model.output("rem", x % divisor);
  }
  if (is_float(dtype)) {
    model.output("floor", floor(x));
    model.output("ceil", ceil(x));
    model.output("round", round(x));
    model.output("sqrt", sqrt(x));
  } else {
    model.output("not", ~x);
    model.output("and", x & y);
    model.output("or", x | y);
    model.output("xor", x ^ y);
  }
  if (is_integer(dtype)) {
    model.output("shl", x << y);
    model.output("shr", x >> y);
    model.output("pow", pow(x, y));
    model.output("fifth power", pow(x, 5));
  }
  expect_elementwise_agreement();
}

TEST_P(EveryFloat, MathFunctions) {
  const auto [x, y] = vectors();
  model.output("exp", exp(x));
  model.output("log", log(x));
  model.output("tanh", tanh(x));
  model.output("erf", erf(x));
  model.output("sigmoid", sigmoid(x));
  model.output("sin", sin(x));
  model.output("cos", cos(x));
  model.output("pow", pow(x, y));
  expect_elementwise_agreement(
      {.ulps = is_half(dtype) ? 1.0 : 4.0, .absolute = dtype == DType::F64 ? 0x1p-1022 : 0x1p-126});
}

TEST_P(EveryDType, CastsToEveryOther) {
  const Value x = vectors().first;
  for (const DType to : kAllDTypes) {
    Value source = x;
    if (is_float(dtype) && is_integer(to)) {
      // Out of range, the result is unspecified.
      const double end = std::ldexp(1, 8 * size_of(to) - (is_signed(to) ? 1 : 0));
      const Value wide = cast(x, DType::F64);
      source = where(less_equal(is_signed(to) ? -end : -0.99, wide) & less(wide, end), x, 0);
    }
    model.output(std::string(name_of(to)), cast(source, to));
  }
  expect_elementwise_agreement();
}

TEST_P(EveryDType, ReducesRowsColumnsAndEverything) {
  const Value x = model.input("x", dtype, {"m", "n"});
  for (const std::vector<int>& axes : {std::vector{0}, {1}, {0, 1}}) {
    const auto name = [&](const char* op) {
      return fmt::format("{} {}", op, fmt::join(axes, " "));
    };
    model.output(name("min"), reduce_min(x, axes));
    model.output(name("max"), reduce_max(x, axes));
    if (dtype == DType::Bool) continue;
    model.output(name("sum"), reduce_sum(x, axes));
    // Signs and odd numbers, whose products do not all end up as 0.
    const Value factor = is_float(dtype) ? floor(x / 8) * 2 + 1 : x | 1;
    model.output(name("product"), reduce_prod(factor, axes));
  }
  for (const std::string& target : targets()) {
    const CompiledModel compiled(model, target);
    for (const int64_t n : kLengths) {
      EXPECT_TRUE(compiled.agrees({{"x", summable({5, n})}}));
      EXPECT_TRUE(compiled.agrees({{"x", summable({n, 19})}}));
    }
  }
}

TEST_P(EveryFloat, ExtremesFindANaNAnywhere) {
  constexpr int64_t kSize = 77;
  const Value x = model.input("x", dtype, {"m", "n"});
  for (const int axis : {0, 1}) {
    model.output(fmt::format("min {}", axis), reduce_min(x, {axis}));
    model.output(fmt::format("max {}", axis), reduce_max(x, {axis}));
  }
  Tensor diagonal = summable({kSize + 1, kSize + 1});
  for (int64_t i = 0; i < kSize; ++i) diagonal.set_real(i * (kSize + 2), NAN);
  for (const std::string& target : targets()) {
    EXPECT_TRUE(CompiledModel(model, target).agrees({{"x", diagonal}}));
  }
}

TEST_P(EveryNumber, MultipliesMatrices) {
  const Value a = model.input("a", dtype, {"m", "k"});
  model.output("ab", dot(a, model.input("b", dtype, {"k", "n"})));
  for (const std::string& target : targets()) {
    const CompiledModel compiled(model, target);
    for (const auto& [m, k, n] :
         {std::tuple(1, 1, 1), {2, 0, 3}, {0, 2, 3}, {1, 70, 9}, {13, 601, 67}}) {
      EXPECT_TRUE(compiled.agrees({{"a", summable({m, k})}, {"b", summable({k, n})}}));
    }
  }
}

auto dtypes_from(DType first) {
  return testing::ValuesIn(std::ranges::find(kAllDTypes, first), kAllDTypes.end());
}

std::string case_name(const testing::TestParamInfo<DType>& info) {
  return std::string(name_of(info.param));
}

INSTANTIATE_TEST_SUITE_P(, EveryDType, dtypes_from(DType::Bool), case_name);
INSTANTIATE_TEST_SUITE_P(, EveryNumber, dtypes_from(DType::I8), case_name);
INSTANTIATE_TEST_SUITE_P(, EveryFloat, dtypes_from(DType::F16), case_name);

}  // namespace
}  // namespace braze::test
