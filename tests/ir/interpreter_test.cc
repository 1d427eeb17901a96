#include "ir/interpreter/interpreter.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "ir/dtype.h"

namespace braze {
namespace {

using enum DType;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;
using testing::ThrowsMessage;
using Integers = std::vector<int64_t>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr int64_t kMin = std::numeric_limits<int64_t>::min();

Tensor integers(DType dtype, const Integers& values) {
  Tensor tensor(dtype, {std::ssize(values)});
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_integer(i, values[i]);
  return tensor;
}

Tensor reals(DType dtype, const std::vector<double>& values) {
  Tensor tensor(dtype, {std::ssize(values)});
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_real(i, values[i]);
  return tensor;
}

/// 0, 1, 2, ... in row-major order.
Tensor counting(const Integers& shape, DType dtype = I32) {
  Tensor tensor(dtype, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_integer(i, i);
  return tensor;
}

Integers integers_of(const Tensor& tensor) {
  Integers values(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) values[i] = tensor.integer(i);
  return values;
}

std::vector<double> reals_of(const Tensor& tensor) {
  std::vector<double> values(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) values[i] = tensor.real(i);
  return values;
}

Integers run(const Node& node, const std::vector<Tensor>& operands) {
  return integers_of(evaluate_node(node, operands));
}

Integers binary(Op op, DType dtype, const Integers& a, const Integers& b) {
  return run({.op = op, .dtype = is_comparison(op) ? Bool : dtype, .shape = {std::ssize(a)}},
             {integers(dtype, a), integers(dtype, b)});
}

std::vector<double> real_result(Op op, DType dtype, const std::vector<Tensor>& operands) {
  return reals_of(
      evaluate_node({.op = op, .dtype = dtype, .shape = {operands[0].size()}}, operands));
}

TEST(Interpreter, WrapsIntegersAtTheirWidth) {
  EXPECT_THAT(binary(Op::Add, I8, {127, -128}, {1, -1}), ElementsAre(-128, 127));
  EXPECT_THAT(binary(Op::Mul, U16, {65535}, {65535}), ElementsAre(1));
  EXPECT_THAT(binary(Op::Sub, I64, {kMin + 2}, {1}), ElementsAre(kMin + 1));
  EXPECT_THAT(binary(Op::Pow, U8, {3, 0}, {200, 0}), ElementsAre(161, 1));
}

TEST(Interpreter, DividesIntegersAsCDoesButNeverTraps) {
  EXPECT_THAT(binary(Op::Div, I64, {-7, 7, kMin}, {2, -2, -1}), ElementsAre(-3, -3, kMin));
  EXPECT_THAT(binary(Op::Rem, I64, {-7, 7, kMin}, {2, -2, -1}), ElementsAre(-1, 1, 0));
  EXPECT_THAT(binary(Op::Div, I8, {-128}, {-1}), ElementsAre(-128));
  EXPECT_THAT(binary(Op::Pow, I32, {2, 1, -1, -1}, {-1, -5, -5, -4}), ElementsAre(0, 1, -1, 1));
}

TEST(Interpreter, TreatsUint64AsUnsigned) {
  EXPECT_THAT(binary(Op::Lt, U64, {-1, 1}, {1, -1}), ElementsAre(0, 1));
  EXPECT_THAT(binary(Op::Div, U64, {-1, 5}, {2, -1}), ElementsAre(~kMin, 0));
  EXPECT_THAT(binary(Op::Shr, U64, {-1}, {63}), ElementsAre(1));
  EXPECT_THAT(real_result(Op::Cast, F64, {integers(U64, {kMin})}), ElementsAre(0x1p63));
}

TEST(Interpreter, ShiftsEveryBitOutWhenTheCountIsOutOfRange) {
  EXPECT_THAT(binary(Op::Shl, I8, {1, 1, 1}, {7, 8, -1}), ElementsAre(-128, 0, 0));
  EXPECT_THAT(binary(Op::Shr, I8, {-8, -8, 8}, {2, 100, -1}), ElementsAre(-2, -1, 0));
}

TEST(Interpreter, NegatesBoolsLogicallyAndIntegersBitwise) {
  EXPECT_THAT(real_result(Op::Not, Bool, {integers(Bool, {0, 1})}), ElementsAre(1, 0));
  EXPECT_THAT(real_result(Op::Not, U8, {integers(U8, {0, 1})}), ElementsAre(255, 254));
}

TEST(Interpreter, PropagatesNaNThroughExtremes) {
  const std::vector operands = {reals(F32, {kNaN, 1, 1}), reals(F32, {1, kNaN, 2})};
  EXPECT_THAT(real_result(Op::Min, F32, operands), ElementsAre(IsNan(), IsNan(), 1));
  EXPECT_THAT(real_result(Op::Max, F32, operands), ElementsAre(IsNan(), IsNan(), 2));
}

TEST(Interpreter, RoundsTiesToEven) {
  EXPECT_THAT(real_result(Op::Round, F32, {reals(F32, {0.5, 1.5, -2.5})}), ElementsAre(0, 2, -2));
}

TEST(Interpreter, CastsAnIntegerToFloat32WithOneRounding) {
  const int64_t just_past_a_tie = (int64_t{1} << 60) + (int64_t{1} << 36) + 1;
  EXPECT_THAT(real_result(Op::Cast, F32, {integers(I64, {just_past_a_tie})}),
              ElementsAre(0x1p60 + 0x1p37));
}

TEST(Interpreter, MovesElements) {
  const Tensor x = counting({2, 3});
  EXPECT_THAT(run({.op = Op::Transpose, .dtype = I32, .shape = {3, 2}, .axes = {1, 0}}, {x}),
              ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(run({.op = Op::Broadcast, .dtype = I32, .shape = {2, 3}}, {counting({2, 1})}),
              ElementsAre(0, 0, 0, 1, 1, 1));
  EXPECT_THAT(
      run({.op = Op::Slice, .dtype = I32, .shape = {2, 2}, .axes = {1}, .indices = {2}, .step = -2},
          {x}),
      ElementsAre(2, 0, 5, 3));
  EXPECT_THAT(run({.op = Op::Concat, .dtype = I32, .shape = {2, 4}, .axes = {1}},
                  {x, counting({2, 0}), counting({2, 1})}),
              ElementsAre(0, 1, 2, 0, 3, 4, 5, 1));
}

TEST(Interpreter, AStepThatIsNeverTakenMayBeHuge) {
  const Node first_row = {
      .op = Op::Strided, .dtype = I32, .shape = {1, 3}, .axes = {0, 1}, .indices = {kMin / -2, 1}};
  EXPECT_THAT(run(first_row, {counting({2, 3})}), ElementsAre(0, 1, 2));
}

TEST(Interpreter, TransposesTensorsTooLargeForOneTile) {
  const Integers moved =
      run({.op = Op::Transpose, .dtype = I32, .shape = {67, 5, 131}, .axes = {2, 0, 1}},
          {counting({5, 131, 67})});
  for (int i = 0; i < std::ssize(moved); ++i) ASSERT_EQ(moved[i], i % 655 * 67 + i / 655);
}

TEST(Interpreter, GathersByPositionAndByIndex) {
  const Node gather{.op = Op::Gather, .dtype = I32, .shape = {2}, .axes = {0, -1}};
  EXPECT_THAT(run(gather, {counting({2, 3}), integers(I8, {-1, 1})}), ElementsAre(2, 4));
  for (const Tensor& bad : {integers(I8, {0, 3}), integers(I8, {-4, 0}), integers(U64, {-1, 0})}) {
    const auto gathering = [&] { run(gather, {counting({2, 3}), bad}); };
    EXPECT_THAT(gathering, ThrowsMessage<Error>(HasSubstr("out of range for an axis of size 3")));
  }
}

TEST(Interpreter, ReducesSeveralAxes) {
  EXPECT_THAT(run({.op = Op::Reduce, .dtype = I32, .shape = {1, 2, 1}, .axes = {0, 2}},
                  {counting({2, 2, 2})}),
              ElementsAre(0 + 1 + 4 + 5, 2 + 3 + 6 + 7));
}

TEST(Interpreter, ReducesNothingToTheIdentity) {
  const auto identity = [](Op combiner, DType dtype) {
    const Node node{
        .op = Op::Reduce, .dtype = dtype, .shape = {1}, .axes = {0}, .combiner = combiner};
    return evaluate_node(node, std::vector{counting({0}, dtype)}).real(0);
  };
  EXPECT_EQ(identity(Op::Mul, F16), 1);
  EXPECT_EQ(identity(Op::Max, F32), -kInfinity);
  EXPECT_EQ(identity(Op::Max, I8), -128);
  EXPECT_EQ(identity(Op::Min, Bool), 1);
}

TEST(Interpreter, MultipliesBatchesOfMatrices) {
  EXPECT_THAT(run({.op = Op::Dot, .dtype = F32, .shape = {2, 1, 2}},
                  {counting({2, 1, 2}, F32), counting({2, 2, 2}, F32)}),
              ElementsAre(2, 3, 26, 31));
  EXPECT_THAT(run({.op = Op::Dot, .dtype = I32, .shape = {2}}, {counting({0}), counting({0, 2})}),
              ElementsAre(0, 0));
}

/// A graph of the inputs x and y, of shape [n], and node 2, which applies `op` to them.
Graph binary_graph(Op op, DType dtype) {
  const Node input{.op = Op::Input, .dtype = dtype, .shape = {"n"}};
  const Node result{
      .op = op, .dtype = dtype, .shape = {"n"}, .operands = {0, 1}, .origin = "Node 'last'"};
  return {.nodes = {input, input, result},
          .inputs = {{"x", 0}, {"y", 1}},
          .outputs = {{"z", 2}},
          .requirements = {}};
}

TEST(Interpreter, RoundsOnlyAtCastsWhenExact) {
  Graph graph = binary_graph(Op::Add, F32);
  graph.nodes.push_back({.op = Op::Cast, .dtype = F16, .shape = {"n"}, .operands = {2}});
  const NamedTensors inputs = {{"x", reals(F32, {1})}, {"y", reals(F32, {0x1p-30})}};
  const std::vector<NodeId> wanted = {2, 3};

  const auto exact = interpret(graph, inputs, wanted, Floats::Wide);
  EXPECT_EQ(exact[0].real(0), 1 + 0x1p-30);
  EXPECT_EQ(exact[1].real(0), 1);
  EXPECT_EQ(exact[1].dtype(), F64);

  const auto declared = interpret(graph, inputs, wanted, Floats::Declared);
  EXPECT_EQ(declared[0].real(0), 1);
  EXPECT_EQ(declared[1].dtype(), F16);
}

TEST(Interpreter, SaysWhatIsWrong) {
  Graph graph = binary_graph(Op::Div, I32);
  graph.requirements.push_back({Dim("n") - 1, "the model needs n >= 1"});
  const auto dividing = [&](const Integers& x, const Integers& y) {
    return [&graph, inputs = NamedTensors{{"x", integers(I32, x)}, {"y", integers(I32, y)}}] {
      interpret(graph, inputs, std::vector{2}, Floats::Wide);
    };
  };
  EXPECT_THAT(dividing({1}, {0}), ThrowsMessage<Error>("Node 'last': integer division by zero"));
  EXPECT_THAT(dividing({1}, {1, 2}),
              ThrowsMessage<Error>("input 'y': expected int32[n], got int32[2]"));
  EXPECT_THAT(dividing({}, {}), ThrowsMessage<Error>("the model needs n >= 1"));
}

}  // namespace
}  // namespace braze
