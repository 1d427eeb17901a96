// Gradients against finite differences, in float64 through the interpreter.

#include "braze/grad.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "frontend/builder/derivative.h"
#include "frontend/builder/private_primitives.h"
#include "frontend/ops/activations.h"
#include "frontend/ops/arithmetic.h"
#include "frontend/ops/control_flow.h"
#include "frontend/ops/convolution.h"
#include "frontend/ops/inverse_functions.h"
#include "frontend/ops/math.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/norms.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/reductions.h"
#include "frontend/ops/rounding.h"
#include "frontend/ops/softmax.h"
#include "frontend/ops/windows.h"
#include "frontend/passes/passes.h"
#include "ir/interpreter/interpreter.h"
#include "values/recurrence.h"

namespace braze {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr DType f64 = DType::F64;
using Values = std::vector<Value>;
using Formula = std::function<Value(const Values&)>;
using Sizes = std::map<std::string, int64_t>;

/// A sum in which each element has its own weight, so that a misplaced gradient shows.
Value weighed(const Value& y) {
  const Value flat = reshape(y, {product(y.shape())});
  return total(flat * sin(cast(positions(flat, 0), f64) * 1.7 + 0.6));
}

/// A number that depends on every first derivative of `y`.
Value of_gradients(const Value& y, const Values& xs) {
  Value sum = filled(y, {}, 0);
  for (const Value& gradient : grad(total(sin(y)), xs)) sum = sum * 0.5 + weighed(gradient);
  return sum;
}

/// A scalar function of inputs "0", "1", ..., with its gradients.
class Function {
 public:
  Function(const std::vector<Shape>& shapes, const Formula& formula) {
    Model model;
    Values xs;
    for (const Shape& shape : shapes)
      xs.push_back(model.input(std::to_string(xs.size()), f64, shape));
    const Value y = formula(xs);
    model.output("y", y);
    for (const Value& x : grad(y, xs))
      model.output(std::to_string(Builder::of(model).graph().outputs.size()), x);
    graph_ = remove_dead_code(infer_shapes(Builder::of(model)));
    verify(graph_);
  }

  [[nodiscard]] const Graph& graph() const { return graph_; }

  /// Random inputs at `sizes`. Magnitudes are from 0.2 to 1.7, and about a third are negative.
  [[nodiscard]] NamedTensors inputs_at(const Sizes& sizes) const {
    const auto size_of = [&](const Atom& symbol) { return sizes.at(symbol.name); };
    for (const auto& [slack, message] : graph_.requirements)
      EXPECT_GE(evaluate(slack, size_of), 0) << message;
    std::mt19937_64 random(sizes.size());
    NamedTensors inputs;
    for (const auto& [name, node, _] : graph_.inputs) {
      std::vector<int64_t> shape;
      for (const Dim& size : graph_[node].shape) shape.push_back(evaluate(size, size_of));
      Tensor x(f64, shape);
      for (double& element : x.elements<double>())
        element = std::uniform_real_distribution(0.2, 1.7)(random) * (random() % 3 == 0 ? -1 : 1);
      inputs.emplace(name, x);
    }
    return inputs;
  }

  [[nodiscard]] Tensor output(size_t position, const NamedTensors& inputs) const {
    return interpret(graph_, inputs, {&graph_.outputs[position].node, 1}, Floats::Wide)[0];
  }

  void check(const NamedTensors& inputs) const {
    for (size_t input = 0; input < inputs.size(); ++input) {
      const Tensor& x = inputs.at(std::to_string(input));
      const Tensor gradient = output(input + 1, inputs);
      ASSERT_EQ(gradient.shape(), x.shape());
      for (int64_t i = 0; i < x.size(); ++i) {
        constexpr double kStep = 1e-6;
        double& element = x.elements<double>()[i];
        const double centre = element;
        element = centre + kStep;
        const double above = output(0, inputs).real(0);
        element = centre - kStep;
        const double slope = (above - output(0, inputs).real(0)) / (2 * kStep);
        element = centre;
        ASSERT_NEAR(gradient.real(i), slope, 2e-6 * (1 + std::abs(slope)))
            << "input " << input << ", element " << i;
      }
    }
  }

 private:
  Graph graph_;
};

struct Case {
  std::string name;
  std::vector<Shape> shapes;
  Formula formula;
  std::vector<Sizes> sizes = {{{"n", 3}, {"m", 4}}, {{"n", 1}, {"m", 2}}, {{"n", 0}, {"m", 3}}};
};

void PrintTo(const Case& each, std::ostream* stream) { *stream << each.name; }

Case unary(const std::string& name, const std::function<Value(const Value&)>& formula) {
  return {name, {{"n", "m"}}, [=](const Values& x) { return formula(x[0]); }};
}

Case binary(const std::string& name,
            const std::function<Value(const Value&, const Value&)>& formula) {
  return {name, {{"n", "m"}, {"m"}}, [=](const Values& x) { return formula(x[0], x[1]); }};
}

/// `count` indices below `limit`, some of them equal.
Value some_indices(const Value& like, const Dim& count, const Dim& limit) {
  const Value position = Builder::of(like).iota(count);
  return position * position % size_scalar(like, limit) - 1;
}

Case scattering(const std::string& name, ScatterMode mode) {
  return {name, {{"n", 3}, {"n", mode == ScatterMode::Replace ? 2 : 5}}, [=](const Values& x) {
            return scatter(x[0], {0, some_indices(x[0], x[1].dim(1), 3)}, x[1], mode);
          }};
}

Window window_over(const Dim& length, int stride, int dilation) {
  const Dim count = (length + 3 - (dilation + 1)) / stride + 1;
  return {{2, count, stride, dilation, 1, 2}};
}

std::vector<Case> elementwise_cases() {
  using X = const Value&;
  return {
      unary("neg", [](X x) { return -x; }),
      unary("abs", [](X x) { return abs(x); }),
      unary("steps", [](X x) { return x * floor(x) + ceil(x) + round(x) + sign(x); }),
      unary("sqrt", [](X x) { return sqrt(x + 2) + rsqrt(x + 3); }),
      unary("exp", [](X x) { return exp(x); }),
      unary("log", [](X x) { return log(x + 2); }),
      unary("tanh", [](X x) { return tanh(x); }),
      unary("erf", [](X x) { return erf(x); }),
      unary("sigmoid", [](X x) { return sigmoid(x); }),
      unary("sin", [](X x) { return sin(x); }),
      unary("cos", [](X x) { return cos(x); }),
      unary("through_integers", [](X x) { return x * cast(cast(x * 2, DType::I32), f64); }),
      unary("fixed_powers",
            [](X x) { return pow(x, 3) + pow(x, 1) + pow(x, 0) + pow(x + 2, 0.3); }),
      unary("near_zero", [](X x) { return log1p(x + 1) * expm1(x); }),
      unary("hyperbolic", [](X x) { return sinh(x) + 2 * cosh(x); }),
      unary("arcs", [](X x) { return asin(x / 2) + acos(x / 3) * atan(x); }),
      unary("areas", [](X x) { return asinh(x) + acosh(x + 3) * atanh(x / 2); }),
      unary("activations", [](X x) { return relu(x) + softplus(x) * elu(x, 2) + gelu(x); }),
      binary("add", [](X a, X b) { return a + b; }),
      binary("sub", [](X a, X b) { return a - b; }),
      binary("mul", [](X a, X b) { return a * b * a; }),
      binary("div", [](X a, X b) { return a / b; }),
      binary("rem", [](X a, X b) { return a * 3 % b; }),
      binary("pow", [](X a, X b) { return pow(abs(a), b); }),
      binary("min", [](X a, X b) { return minimum(a, b); }),
      binary("max", [](X a, X b) { return maximum(a, b); }),
      binary("select", [](X a, X b) { return where(less_equal(a, b), a * b, exp(b)); }),
      binary("select_over_nan",
             [](X a, X b) { return where(greater(a, 0), sqrt(a) * b, log(-a) * log(-a)); }),
  };
}

std::vector<Case> movement_cases() {
  using X = const Value&;
  using Xs = const Values&;
  return {
      unary("reshape", [](X x) { return reshape(x, {x.dim(1), x.dim(0)}); }),
      {"transpose", {{2, "n", "m"}}, [](Xs x) { return transpose(x[0], {1, 2, 0}); }},
      {"broadcast", {{1, "m", 1}}, [](Xs x) { return broadcast_to(x[0], {2, 3, "m", 2}); }},
      {"broadcast_at_run_time",
       {{"n", 2}, {"m", 1}},
       [](Xs x) { return x[0] * x[1]; },
       {{{"n", 3}, {"m", 3}}, {{"n", 1}, {"m", 3}}, {{"n", 3}, {"m", 1}}, {{"n", 0}, {"m", 1}}}},
      unary("slice", [](X x) { return slice_between(x, 0, 1, -1); }),
      unary("slice_by_two", [](X x) { return slice_between(x, 0, 0, 99, 2); }),
      unary("slice_backwards", [](X x) { return slice_between(reversed(x, 0), 1, -1, 0, -2); }),
      unary("slice_far_apart", [](X x) { return slice_between(x, 1, 1, 99, int64_t{1} << 50); }),
      unary("overlapping_slices",
            [](X x) { return slice_between(x, 1, 1, 99) * slice_between(x, 1, 0, -1); }),
      {"interleaved",
       {{"n", 6}},
       [](Xs x) { return slice(x[0], 1, 0, 2, 3) * slice(x[0], 1, 2, 2, 3); }},
      {"split",
       {{"n", 7}},
       [](Xs x) {
         const Values parts = split(x[0], 1, {2, 1, 2, 2});
         return parts[3] * parts[0] + exp(slice(x[0], 1, 0, 2)) * parts[1];
       }},
      unary("strided",
            [](X x) { return strided(x, {{2, 1, 1}, {x.dim(0), 0, 1}, {x.dim(1) - 1, 1, 1}}); }),
      binary("concat", [](X a, X b) { return concat({a, unsqueeze(b, {0}), a}, 0); }),
      {"gather", {{"n", 4}}, [](Xs x) { return take(x[0], some_indices(x[0], 5, 4), 1); }},
      {"diagonal", {{"n", "n"}}, [](Xs x) { return gather(x[0], {0, 0}, {"n"}); }},
      scattering("scatter_replace", ScatterMode::Replace),
      scattering("scatter_add", ScatterMode::Add),
      scattering("scatter_multiply", ScatterMode::Multiply),
      scattering("scatter_min", ScatterMode::Min),
      scattering("scatter_max", ScatterMode::Max),
  };
}

std::vector<Case> fold_cases() {
  using X = const Value&;
  using Xs = const Values&;
  const std::vector<Sizes> lengths = {{{"m", 4}}, {{"m", 1}}};
  const auto convolving = [&](const std::string& name, int groups) {
    const auto formula = [=](Xs x) {
      return convolution(x[0], x[1], window_over("m", 2, 2), groups);
    };
    return Case{name, {{2, 4, "m"}, {4, 4 / groups, 2}}, formula, lengths};
  };
  return {
      unary("sum", [](X x) { return reduce_sum(x, {0}); }),
      unary("prod", [](X x) { return reduce_prod(x, {0, 1}); }),
      unary("least", [](X x) { return reduce_min(x, {1}); }),
      unary("greatest", [](X x) { return reduce_max(x, {1}); }),
      unary("cumulative_sum", [](X x) { return cumulative_sum(x, 0); }),
      unary("cumulative_prod", [](X x) { return cumulative_prod(x, 1); }),
      {"dot", {{2, "n", "m"}, {"m", 2}}, [](Xs x) { return dot(x[0], x[1]); }},
      {"batched_dot", {{2, "n", "m"}, {2, "m", 2}}, [](Xs x) { return dot(x[0], x[1]); }},
      {"dot_of_no_rows", {{"n", "m"}, {"n", "m", 2}}, [](Xs x) { return dot(x[0], x[1]); }},
      unary("softmax", [](X x) { return softmax(x, 1) + masked_softmax(x * x, 1); }),
      unary("log_softmax", [](X x) { return log_softmax(x, 1) * log_sum_exp(x, {1}); }),
      unary("norms", [](X x) { return layer_norm(x, {1}, 0.1) * rms_norm(x, {1}); }),
      unary("vector_norms", [](X x) { return p_norm(x, 2, {1}) * p_norm(x, 3.5, {0}); }),
      unary("gelu_tanh", gelu_tanh),
      unary("logarithm", [](X x) { return logarithm(x * x + 1, 10); }),
      unary("statistics", [](X x) { return normalized(x, {1}, 0.1).scale * mean(x, {1}); }),
      {"windows",
       {{2, "m"}},
       [](Xs x) { return windows(x[0], window_over("m", 1, 2), 0); },
       lengths},
      convolving("convolution", 1),
      convolving("grouped_convolution", 2),
      convolving("depthwise_convolution", 4),
      {"transposed_convolution",
       {{2, 2, "m"}, {2, 2, 3}},
       [](Xs x) {
         return transposed_convolution(x[0], x[1], {{3, "m", 2, 1, 1, 0}}, 1, {x[0].dim(2) * 2});
       },
       lengths},
  };
}

std::vector<Case> loop_cases() {
  using X = const Value&;
  using Xs = const Values&;
  return {
      {"recurrent_layer",
       {{"n", "m", 2}, {"m", 2}, {2, 2}, {2}},
       [](Xs x) {
         return recur(x[1], "n", {x[0]}, [&](X state, Xs rows) {
           return tanh(dot(state, x[2] * 0.5) + rows[0] * exp(x[3])) + softplus(state) * 0.1;
         });
       }},
      {"loop_over_every_kind_of_op",
       {{"n", 2, 3}, {2, 3}, {3, 3}},
       [](Xs x) {
         return recur(x[1], "n", {x[0], x[0]}, [&](X state, Xs rows) {
           const Value at = some_indices(state, 3, 3);
           const Value mixed = dot(state, dot(swap_axes(rows[0], 0, 1), softmax(rows[1], 1)));
           const Value chosen = take(x[2], squeeze(argmax(rows[0], 1), {1}), 0);
           const Value moved = concat({slice(mixed, 1, 1, 2), slice(chosen, 1, 0, 1)}, 1);
           const Value spread = scatter(moved, {0, at}, take(state, at, 1), ScatterMode::Add);
           return sin(cumulative_sum(spread, 1) * strided(state, {{2, 1, 1}, {3, 1, 0}})) * 0.5;
         });
       }},
      {"loop_that_ignores_its_state",
       {{"n", 2}, {2}},
       [](Xs x) { return recur(x[1], "n", {x[0]}, [&](X, Xs) { return x[1] * x[1]; }); }},
      {"loop_that_keeps_its_state",
       {{"n", 2}, {2}},
       [](Xs x) { return recur(x[1], "n", {x[0]}, [](X state, Xs) { return state; }); }},
  };
}

std::vector<Case> all_cases() {
  std::vector<Case> cases;
  for (const auto& some : {elementwise_cases(), movement_cases(), fold_cases(), loop_cases()})
    cases.insert(cases.end(), some.begin(), some.end());
  return cases;
}

class FiniteDifferences : public testing::TestWithParam<Case> {};

TEST_P(FiniteDifferences, MatchTheGradient) {
  const Function f(GetParam().shapes,
                   [](const Values& x) { return weighed(GetParam().formula(x)); });
  for (const Sizes& sizes : GetParam().sizes) f.check(f.inputs_at(sizes));
}

TEST_P(FiniteDifferences, MatchTheSecondDerivative) {
  const Function f(GetParam().shapes,
                   [](const Values& x) { return of_gradients(GetParam().formula(x), x); });
  for (const Sizes& sizes : GetParam().sizes) f.check(f.inputs_at(sizes));
}

INSTANTIATE_TEST_SUITE_P(, FiniteDifferences, testing::ValuesIn(all_cases()),
                         testing::PrintToStringParamName());

TEST(Grad, IsCheckedForEveryPrimitiveThatMakesFloats) {
  std::set<Op> seen = {Op::Bitcast, Op::Fma};  // Bitcast makes integers; only kernels have Fma.
  for (const Case& each : all_cases()) {
    const Function f(each.shapes, [&](const Values& x) { return weighed(each.formula(x)); });
    for (const Node& node : f.graph().nodes) seen.insert(node.op);
  }
  for (int number = 0; number <= static_cast<int>(Op::Dot); ++number) {
    const auto op = static_cast<Op>(number);
    EXPECT_TRUE(seen.contains(op) || !accepts(op, f64)) << info(op).name;
  }
}

Tensor vector_of(const std::vector<double>& elements) {
  const Tensor x(f64, {std::ssize(elements)});
  std::ranges::copy(elements, x.elements<double>().begin());
  return x;
}

/// The gradient of the sum of `formula`, at a vector.
std::vector<double> gradient_at(const std::vector<double>& elements,
                                const std::function<Value(const Value&)>& formula) {
  const Function f({{"n"}}, [&](const Values& x) { return total(formula(x[0])); });
  const Tensor gradient = f.output(1, {{"0", vector_of(elements)}});
  return {gradient.elements<double>().begin(), gradient.elements<double>().end()};
}

TEST(Grad, OfProductsIsRightAtZeros) {
  const auto scattered = [](const Value& x) {
    return scatter(filled(x, {1}, 2), {size_scalar(x, 0)}, x, ScatterMode::Multiply);
  };
  const Function first({{"n"}}, [&](const Values& x) {
    return weighed(concat({reduce_prod(x[0], {0}), cumulative_prod(x[0], 0), scattered(x[0])}, 0));
  });
  const Function second({{"n"}}, [&](const Values& x) {
    return of_gradients(concat({reduce_prod(x[0], {0}), scattered(x[0])}, 0), x);
  });
  for (const Tensor& x : {vector_of({2, 0, 3}), vector_of({2, 0, 3, 0}), vector_of({0, 0, 0})}) {
    first.check({{"0", x}});
    second.check({{"0", x}});
  }
}

TEST(Grad, IsSharedBetweenTies) {
  EXPECT_THAT(gradient_at({3, 1, 3}, [](const Value& x) { return reduce_max(x, {0}); }),
              ElementsAre(0.5, 0, 0.5));
  EXPECT_THAT(gradient_at({0, 1, 2}, [](const Value& x) { return minimum(x, 1); }),
              ElementsAre(1, 0.5, 0));
}

TEST(Grad, AtZeroIgnoresKinksThatOnlyAFormulaHas) {
  EXPECT_THAT(gradient_at({0}, softplus), ElementsAre(0.5));
  for (const auto odd : std::array<Value (*)(const Value&), 4>{asin, asinh, atan, atanh})
    EXPECT_THAT(gradient_at({0}, odd), ElementsAre(1));
  EXPECT_THAT(gradient_at({0}, [](const Value& x) { return grad(total(cosh(x)), x); }),
              ElementsAre(1));
  EXPECT_THAT(gradient_at({0}, [](const Value& x) { return relu(x) + abs(x) + sign(x); }),
              ElementsAre(0));
  EXPECT_THAT(gradient_at({0}, [](const Value& x) { return pow(x, x * 0) + pow(x, x + 2); }),
              ElementsAre(0));
}

TEST(Grad, IsFiniteWhereAnIdleBranchOverflows) {
  EXPECT_THAT(gradient_at({1e3}, [](const Value& x) { return elu(x, 1); }), ElementsAre(1));
  EXPECT_THAT(gradient_at({-kInfinity}, [](const Value& x) { return masked_softmax(x, 0); }),
              ElementsAre(0));
}

TEST(Grad, IgnoresAllOfABranchThatIsNotTaken) {
  const auto branching = [](const Value& x) {
    const auto if_positive = [&] { return Values{softmax(log(reversed(x, 0)), 0) * exp(x)}; };
    return cond(greater(reduce_min(x, {0}), 0), if_positive, [&] { return Values{x * 3}; })[0];
  };
  EXPECT_THAT(gradient_at({0, -1}, branching), ElementsAre(3, 3));
  const Function f({{"n"}}, [&](const Values& x) { return weighed(branching(x[0])); });
  f.check({{"0", vector_of({0.5, 2})}});
  const auto reshaped = [](const Value& x) {
    return where(less(unsqueeze(x, {0}), 0), sqrt(-x), 0);
  };
  EXPECT_THAT(gradient_at({-4, 1}, reshaped), ElementsAre(-0.25, 0));
}

TEST(Grad, MayHaveASeedWhoseSizeTheModelHasBounded) {
  Model model;
  const Value x = model.input("x", f64, {"n"});
  const Value y = x * slice_between(model.input("table", f64, {50}), 0, 0, "n");
  const Value seed = model.input("seed", f64, y.shape());
  EXPECT_EQ(interval_of(grad({y}, {x}, {seed})[0].dim(0)).max, 50);
}

TEST(Grad, PassesThroughCastsAndStopsWhereItIsTold) {
  const auto narrowed = [](const Value& x) { return cast(cast(x, DType::F16) * 3, f64); };
  EXPECT_THAT(gradient_at({1}, narrowed), ElementsAre(3));
  EXPECT_THAT(gradient_at({3}, [](const Value& x) { return x * stop_gradient(x); }),
              ElementsAre(3));
  const auto looped = [](const Value& x) {
    return recur(filled(x, {}, 1), x.dim(0), {x}, [](const Value& state, const Values& rows) {
      return stop_gradient(state) * rows[0] * stop_gradient(rows[0]);
    });
  };
  EXPECT_THAT(gradient_at({2, 3}, looped), ElementsAre(2, 12));
}

TEST(Grad, MayBeForAnIntermediateValue) {
  const auto formula = [](const Value& x) {
    const Value doubled = x * 2;
    return grad(total(doubled * doubled * x), doubled);
  };
  EXPECT_THAT(gradient_at({3}, formula), ElementsAre(24));
}

TEST(Grad, OfASplitIsOneConcat) {
  const Function f({{"n", 6}}, [](const Values& x) {
    const Values parts = split(x[0], 1, {2, 2, 2});
    return total(parts[2] * parts[0] * parts[1]);
  });
  const Node& gradient = f.graph()[f.graph().outputs[1].node];
  EXPECT_EQ(gradient.op, Op::Concat);
  EXPECT_EQ(gradient.operands.size(), 3);
}

TEST(Grad, LeavesNothingThatKeepsItsModelAlive) {
  std::weak_ptr<Builder> builder;
  {
    Model model;
    const Value x = model.input("x", f64, {"n", 2});
    const Value states =
        recur(filled(x, {2}, 0), x.dim(0), {x},
              [](const Value& s, const Values& r) { return softmax(s + r[0], 0); });
    model.output("y", grad(total(states), x));
    builder = Builder::of(model).weak_from_this();
  }
  EXPECT_TRUE(builder.expired());
}

Value product_with_its_own_rule(const Value& a, const Value& b, Reach reach) {
  const auto rule = [](const Backward& at) {
    return Gradients{at.seed * at.operands[1], at.seed * at.operands[0]};
  };
  return with_derivative(a * b, {a, b}, rule, reach);
}

TEST(Grad, OfAnElementwiseRuleIsSummedOverBroadcasts) {
  const Function function({{"n", 1}, {"m"}}, [](const Values& x) {
    return weighed(product_with_its_own_rule(x[0], x[1], Reach::Element));
  });
  function.check(function.inputs_at({{"n", 3}, {"m", 4}}));
}

TEST(Grad, RefusesARuleThatGivesAnotherShape) {
  Model model;
  const Value a = model.input("a", f64, {3, 4});
  const Value b = model.input("b", f64, {4});
  const Value y = total(product_with_its_own_rule(a, b, Reach::Anywhere));
  EXPECT_THAT([&] { grad(y, b); },
              ThrowsMessage<Error>(HasSubstr("cannot be the gradient of float64[4]")));
}

TEST(Grad, RefusesWhatHasNone) {
  Model model;
  const Value x = model.input("x", f64, {"n"});
  const Value ids = model.input("ids", DType::I64, {"n"});
  const Value constant = model.constant(vector_of({1}));
  const Value foreign = Model().input("x", f64, {"n"});
  const auto says = [](const char* text) { return ThrowsMessage<Error>(HasSubstr(text)); };
  EXPECT_THAT([&] { grad(x, x); }, says("float64[n] has more than one element"));
  EXPECT_THAT([&] { grad(total(x), ids); }, says("and not int64[n]"));
  EXPECT_THAT([&] { grad(total(ids), x); }, says("and not int64[]"));
  EXPECT_THAT([&] { grad(total(x * constant), constant); }, says("make it an input"));
  EXPECT_THAT([&] { grad(total(x), foreign); }, says("another model"));
  EXPECT_THAT([&] { grad({x}, {x}, {foreign}); }, says("another model"));
  EXPECT_THAT([&] { grad({x}, {x}, {ids}); }, says("cannot be the seed"));
  EXPECT_THAT([&] { grad({x}, {x}, {}); }, says("1 values have 0 seeds"));
}

}  // namespace
}  // namespace braze
