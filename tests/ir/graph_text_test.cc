#include "ir/text/graph_text.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "ir/dtype.h"
#include "ir/interpreter/interpreter.h"
#include "ir/limits.h"

namespace braze {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::string_view kExample = R"(braze graph 2
symbol "x.1" 1:512
symbol T 0:
symbol step 0:
%0: float32[T, "x.1"] = input
%1: float32[T, 1] = reduce %0 by max axes [1] from "Softmax 'probs'"
%2: float32[1, 1] = constant [-0.1]
%3: bool[] = while %2 %1 indices [T - step] number 1 defines [step] {
  %0: float32[1, 1] = input
  %1: float32[T, 1] = input
  %2: float32[1, 1] = slice %1 axes [0] indices [step]
  %3: float32[1, 1] = add %0 %2
  %4: float32[1] = reshape %3
  input "0" is %0
  input "1" is %1
  output "next" is %3
  output "row" is %4
  require max(-1, T - step - 1) >= 0 else "slice needs step <= T - 1"
}
%4: float32[T, 1] = result %3 number 1
%5: float32[(T / 2), 1] = slice %4 axes [0] indices [T - 1] step -2
%6: int64[2] = sizes indices [T - 1, 0]
%7: float32[2] = gather %0 %6 axes [-1, 0]
%8: float32[2] = scatter %7 %7 by replace axes [0]
%9: float32[2, 2] = strided %8 axes [0, 0] indices [0, 1]
%10: float32[2, 2, 2] = strided %8 axes [0, 0, 0] indices [0, 0, 1]
%11: float32[2, 2] = dot %10 %10 axes [1, 2]
%12: uint32[2, 2] = cast %11
%13: uint32[2, 2] = sort %12
input "x" is %0
output "y" is %5
output "z" is %9
output "places" is %13
require T - 1 >= 0 else "a row is needed"
require "x.1" - 2 >= 0 else "two columns are needed"
)";

std::string refusal_of(std::string_view text) {
  try {
    parse_graph(text);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

/// The heading, `symbol N 0:`, a named `%0: float32[N, 4]`, and then `lines` from line 5 on.
std::string after_input(const std::string& lines) {
  return "braze graph 1\nsymbol N 0:\n%0: float32[N, 4] = input\ninput \"x\" is %0\n" + lines;
}

Graph constant_graph(const Tensor& tensor) {
  const Node node{
      .op = Op::Constant, .dtype = tensor.dtype(), .shape = {tensor.size()}, .tensor = tensor};
  return {{node}, {}, {}, {}};
}

TEST(GraphText, PrintsWhatItParsed) {
  const Graph graph = parse_graph(kExample);
  EXPECT_THAT(print_graph(graph), testing::StartsWith(std::string(kExample)));
  EXPECT_EQ(print_graph(parse_graph(print_graph(graph))), print_graph(graph));
  EXPECT_EQ(to_string(graph), print_graph(graph));
  EXPECT_EQ(graph[0].shape[1], Dim::named("x.1", {1, 512}));
  EXPECT_EQ(graph[5].step, -2);
  EXPECT_EQ(graph[8].combiner, kReplace);
}

TEST(GraphText, ReadsTheRecurrenceOfFormat1) {
  const Graph graph = parse_graph(R"(braze graph 1
      symbol T 0:
      %0: int32[T, 1] = input
      %1: int32[1, 1] = constant [7]
      %2: int32[T + 1, 1] = broadcast %1
      %3: int32[T + 1, 1] = recur %2 %0 {
        %0: int32[1] = input
        %1: int32[1] = input
        %2: int32[1] = add %0 %1
        input "0" is %0
        input "1" is %1
        output "next" is %2
      }
      input "x" is %0
      output "y" is %3)");
  Tensor x(DType::I32, {3, 1});
  for (int i = 0; i < 3; ++i) x.set_integer(i, i + 1);
  const std::vector wanted = {graph.outputs[0].node};
  const Tensor y = interpret(graph, {{"x", x}}, wanted, Floats::Wide)[0];
  EXPECT_THAT(y.elements<int32_t>(), testing::ElementsAre(7, 8, 10, 13));
}

TEST(GraphText, TakesCommentsAndAnyLabels) {
  const Graph graph = parse_graph(
      "# A note.\r\nbraze graph 1\r\n\r\n%70:int8[2]=input # Another.\r\n%3: int8[2] = neg %70\n"
      "input \"#\" is %70\noutput \"y\" is %3");
  EXPECT_EQ(graph[1].operands, std::vector{0});
  EXPECT_EQ(graph.inputs[0].name, "#");
}

TEST(GraphText, KeepsEveryBitOfAConstant) {
  std::mt19937_64 random;
  for (int number = 0; number <= static_cast<int>(DType::F64); ++number) {
    Tensor tensor(static_cast<DType>(number), {1 << 16});
    for (std::byte& byte : tensor.bytes())
      byte = static_cast<std::byte>(tensor.dtype() == DType::Bool ? random() % 2 : random());
    if (size_of(tensor.dtype()) == 2) {
      for (int i = 0; i < tensor.size(); ++i) tensor.elements<uint16_t>()[i] = i;
    } else if (is_float(tensor.dtype()) && !is_half(tensor.dtype())) {
      int i = 0;
      for (const double x : {-0.0, 5e-324, 1e-45, HUGE_VAL, -HUGE_VAL}) tensor.set_real(i++, x);
    }
    const Graph parsed = parse_graph(print_graph(constant_graph(tensor)));
    EXPECT_TRUE(std::ranges::equal(parsed[0].tensor.bytes(), tensor.bytes()))
        << name_of(tensor.dtype());
  }
}

TEST(GraphText, KeepsAnyBytesInNames) {
  std::string all;
  for (int byte = 0; byte < 256; ++byte) all += static_cast<char>(byte);
  for (const std::string& name : std::vector<std::string>{all, "", "$i", "\\", "min", "7", "a b"}) {
    const Dim size = Dim::named(name, {2, 9});
    const Graph graph = {{{.op = Op::Input, .dtype = DType::U8, .shape = {size}, .origin = name}},
                         {{name, 0}},
                         {{name, 0}},
                         {{size - 3, name}}};
    const Graph parsed = parse_graph(print_graph(graph));
    EXPECT_EQ(parsed[0].shape[0], size);
    EXPECT_THAT((std::array{parsed[0].origin, parsed.inputs[0].name, parsed.outputs[0].name,
                            parsed.requirements[0].message}),
                testing::Each(name));
  }
}

TEST(GraphText, KeepsIndices) {
  const Dim a = "A", b = "B";
  const std::vector<Index> indices = {INT64_MIN,
                                      a + INT64_MIN,
                                      a * INT64_MIN,
                                      -a * b * b * 3 + 1,
                                      Index(-3) / b,
                                      -(a / 2),
                                      (-a) % (b + 1),
                                      (a * b + 1) / 7,
                                      min(max(a, 3), b / 2),
                                      broadcast_size(a, b) * (a % 5)};
  const Graph graph = {
      {{.op = Op::Input, .dtype = DType::F32, .shape = {a, b}},
       {.op = Op::Sizes, .dtype = DType::I64, .shape = {std::ssize(indices)}, .indices = indices}},
      {{"x", 0}},
      {},
      {}};
  EXPECT_EQ(parse_graph(print_graph(graph))[1].indices, indices);
}

TEST(GraphText, RefusesADumpThatLeftOutAConstant) {
  EXPECT_THAT(refusal_of(to_string(constant_graph(Tensor(DType::F32, {65})))),
              HasSubstr("line 2: this constant's elements were left out"));
}

TEST(GraphText, NarrowsSymbols) {
  const Graph graph = parse_graph(kExample, {{"T", {6, 6}}, {"x.1", {4, 9000}}});
  EXPECT_EQ(graph[0].shape, (Shape{6, Dim::named("x.1", {4, 512})}));
  EXPECT_EQ(graph[5].shape[0], 3);
  const auto refuses = [](const std::string& name, int64_t size, const char* message) {
    EXPECT_THAT(([&] { parse_graph(kExample, {{name, {size, size}}}); }),
                ThrowsMessage<Error>(HasSubstr(message)));
  };
  refuses("x.1", 513, "line 2: dimension 'x.1' is outside the range");
  refuses("x.1", 1, "gather %7: it needs 2 <= 1");
  refuses("S", 1, "there is no dimension 'S'");
}

TEST(GraphText, RequiresWhatTheTextLeavesUnsaid) {
  // Each node below stays within its operand if N is 2, and not if N is 1.
  for (const char* lines : {
           "%1: float32[8] = reshape %0",
           "%1: float32[2, 4] = slice %0 axes [0] indices [0]",
           "%1: float32[1, 4] = slice %0 axes [0] indices [N - 2]",
           "%1: float32[1, 4] = slice %0 axes [0] indices [(7 % (N - 1))]",
           "%1: float32[2] = strided %0 axes [0] indices [1]",
           "%1: float32[4, 4] = concat %0 %0 axes [0]",
           "%1: float32[2] = gather %0 axes [0, 0]",
           "%1: int64[N - 2] = iota",
           "%1: float32[N*2, 4] = concat %0 %0 axes [0]\n%2: float32[4, 4] = broadcast %1",
           "%1: float32[N, 2] = slice %0 axes [1] indices [0]\n%2: float32[N, 4] = dot %1 %0",
       }) {
    SCOPED_TRACE(lines);
    const Graph graph = parse_graph(after_input(lines));
    const auto run = [&](int64_t rows) {
      interpret(graph, {{"x", Tensor(DType::F32, {rows, 4})}}, {}, Floats::Wide);
    };
    EXPECT_THAT([&] { run(1); }, ThrowsMessage<Error>(HasSubstr(" needs ")));
    EXPECT_NO_THROW(run(2));
  }
}

TEST(GraphText, NamesTheLineOfAMistake) {
  const std::string loop = "%1: float32[N, 4] = recur %0 {\n";
  for (const auto& [lines, message] : std::vector<std::pair<std::string, std::string>>{
           {"what", "line 5: expected a node, 'symbol'"},
           {"symbol N 0:", "line 5: \"N\" is declared twice"},
           {"symbol M 0:\n\n", "line 5: \"M\" is not the size of any input's axis"},
           {"symbol M 3:2", "3:2 is not a range"},
           {"%0: float32[N, 4] = neg %0", "%0 is defined twice"},
           {"%1: float32[N, 4] = neg %1", "%1 is used before it is defined"},
           {"%1: float32[N, 4] = neg %0 axes [0]", "expected the end of the line"},
           {"%1: float31[N, 4] = neg %0", "expected a dtype, found \"float31"},
           {"%1: float32[N, 4] = negate %0", "expected an op"},
           {"%1: float32[N, 4] = add %0", "line 5: add %1: it has the wrong number of operands"},
           {"%1: float32[N, 4] = fma %0 %0 %0", "only kernels have this op"},
           {"%1: float32[N, 4] = not %0", "does not take its operands' dtype"},
           {"%1: float32[M, 4] = neg %0", "the symbol \"M\" is not declared"},
           {"%1: float32[N / 2] = input", "a division needs parentheses"},
           {"%1: float32[N] = input\n\n", "line 5: no 'input' line gives this input a name"},
           {"%1: float32[-1] = input", "it needs 0 <= -1"},
           {"%1: float32[N, N] = transpose %0 axes [0, 0]", "it needs each axis once"},
           {"%1: float32[N, 4] = scan %0 by add axes [2]", "it needs one of its axes"},
           {"%1: float32[N, 1] = reduce %0 by sub axes [1]", "only by add, mul, min or max"},
           {"%1: float32[N, 3] = slice %0 axes [1] indices [2]", "it needs 4 <= 3"},
           {"%1: float32[N, 5] = broadcast %0", "it needs 4 to be 5 or 1"},
           {"%1: float32[N] = gather %0 axes [0, -1]", "a subscript for each axis that is -1"},
           {"%1: float32[N, 4] = scatter %0 by add axes [0, 1]", "it needs updates"},
           {"%1: int8[2] = constant [1, 128]", "128 is not a value of int8"},
           {"%1: bool[] = constant [2]", "2 is not a value of bool"},
           {"%1: float16[] = constant [0x12345]", "is not a value of float16"},
           {"%1: int8[1000000000000] = constant [1]", "does not have 1 elements"},
           {"%1: int64[99999999999999999999] = iota", "does not fit in 64 bits"},
           {"%1: int64[4294967296*4294967296] = iota", "overflows 64 bits"},
           {"input \"y\" is %0", "has a name already"},
           {"output \"y\" is %0\noutput \"y\" is %0", "line 6: the name \"y\" is taken"},
           {"output \"y is %0", "a quotation does not end"},
           {"output \"\\xg0\" is %0", "a backslash needs"},
           {"require -N - 1 >= 0 else \"less than none\"", "which no sizes satisfy"},
           {loop, "a region does not end"},
           {loop + "}", "line 5: recur %1: its body needs an input for each operand"},
           {loop + "%0: bool[1] = input\n%1: bool[1] = recur %0 {", "line 7: a loop cannot be"},
       }) {
    EXPECT_THAT(refusal_of(after_input(lines)), HasSubstr(message)) << lines;
  }
  EXPECT_EQ(refusal_of(""), "line 1: expected 'braze graph 2'");
  EXPECT_EQ(refusal_of("braze graph 3"), "line 1: the format is 3, and this release reads 1 to 2");
}

TEST(GraphText, RefusesSizesThatWouldTakeForEver) {
  const auto refusal_of_shape = [](const std::string& piece, int count) {
    std::string shape;
    while (count-- > 0) shape += piece;
    return refusal_of(after_input("%1: bool[" + shape + "N] = input"));
  };
  EXPECT_THAT(refusal_of_shape("(", 1'000'000), HasSubstr("nested more than 100 deep"));
  EXPECT_THAT(refusal_of_shape("N*", 1'000'000), HasSubstr("too involved"));
  EXPECT_THAT(refusal_of_shape("(N + (N / 3))*", 60), HasSubstr("too involved"));
  EXPECT_THAT(refusal_of_shape("N + (N / 3), ", 60), HasSubstr("too involved"));
  EXPECT_THAT(refusal_of_shape("1, ", 1000), HasSubstr("at most 64 axes"));
}

TEST(GraphText, RefusesMoreNodesThanTheLimit) {
  std::string chain = "braze graph 1\n%0: bool[] = input\n";
  for (int id = 1; id <= kMostNodes; ++id)
    chain += fmt::format("%{}: bool[] = not %{}\n", id, id - 1);
  EXPECT_EQ(refusal_of(chain), "line 1000002: the graph has more than 1000000 nodes");
}

TEST(GraphText, IsRefusedOrRunsAfterAnyEdit) {
  constexpr std::string_view kBytes = "0123456789-%[](),\" \nT";
  std::mt19937 random;
  int ran = 0;
  for (int attempt = 0; attempt < 5000; ++attempt) {
    std::string text(kExample);
    const size_t at = random() % text.size(), length = random() % 2;
    text.replace(at, length, 1, kBytes[random() % kBytes.size()]);
    try {
      const Graph graph = parse_graph(text);
      std::vector<NodeId> wanted;
      wanted.reserve(graph.outputs.size());
      for (const Port& output : graph.outputs) wanted.push_back(output.node);
      interpret(graph, {{"x", Tensor(DType::F32, {5, 3})}}, wanted, Floats::Wide);
      ++ran;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::Not(HasSubstr("internal error"))) << text;
    }
  }
  EXPECT_GT(ran, 100);
}

}  // namespace
}  // namespace braze
