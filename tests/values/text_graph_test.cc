// Text can say what the builder never would. Whatever the parser accepts has to compile.

#include <gmock/gmock.h>

#include <cstdlib>
#include <regex>

#include "frontend/passes/passes.h"
#include "ir/graph/symbols.h"
#include "ir/interpreter/interpreter.h"
#include "ir/text/graph_text.h"
#include "values/random_graph.h"

namespace braze::test {
namespace {

constexpr const char* kInputs = R"(braze graph 1
    symbol N 0:
    symbol M 0:
    %0: int32[N, 4] = input
    %1: int32[M, 4] = input
    %2: int32[] = input
    input "x" is %0
    input "z" is %1
    input "s" is %2
)";

TEST(TextGraphs, MayHaveFormsThatTheBuilderAvoids) {
  std::string text = kInputs;
  int count = 0;
  // Each case defines %9, perhaps by way of %3. They share a graph, so one compile serves them all.
  for (const char* lines : {
           "%9: int32[N, 4] = reduce %0 by add axes []",
           "%9: int32[] = reduce %2 by max axes []",
           "%9: int32[N, 4] = scan %0 by min axes [0]",
           "%9: int32[N, 4] = scan %0 by max axes [1]",
           "%3: bool[N, 4] = cast %0\n%9: bool[N, 4] = scan %3 by min axes [1]",
           "%9: int32[N, 4] = cast %0",
           "%9: int32[M, 4] = reshape %0",
           "%9: int32[M, 4] = concat %0 axes [0]",
           "%9: int32[M, 8] = concat %0 %1 axes [1]",
           "%9: int32[N*2, 4] = concat %0 %1 axes [0]",
           "%9: int32[4, 3, M] = gather %0 axes [2, 0]",
           "%9: int32[N] = gather %2 axes []",
           "%9: int32[] = gather %0 %2 %2 axes [-1, -1]",
           "%9: int32[] = strided %0 axes [] indices []",
           "%9: int32[N, 4] = scatter %0 %1 by add axes [0, 1]",
           "%9: int32[] = scatter %2 %0 by add axes []",
           "%9: int32[N, 4] = scatter %0 %2 %2 %2 by replace axes [-1, -1]",
           "%3: int32[4, M] = transpose %1 axes [1, 0]\n%9: int32[M, M] = dot %0 %3",
           "%3: int32[4, N] = transpose %0 axes [1, 0]\n%9: int32[4, 4] = dot %3 %1",
           "%3: int32[M, 4, 3] = gather %1 axes [0, 1]\n%9: int32[N, 3] = dot %0 %3",
           "%9: uint8[2] = sizes indices [N*100, -M]",
           "%9: bool[2] = sizes indices [N - 1, 256]",
           R"(%9: int32[N, 4] = recur %0 %1 {
                %0: int32[4] = input
                %1: int32[4] = input
                %2: int32[4] = sub %0 %1
                input "row" is %1
                input "state" is %0
                output "next" is %2
              })",
       }) {
    const std::string named = fmt::format("{}\noutput \"{}\" is %9\n", lines, ++count);
    text += std::regex_replace(named, std::regex("%[39]"), fmt::format("$&{}", count));
  }
  Trial trial = {parse_graph(text), {}};
  Random random;
  for (const int64_t n : {1, 4, 37}) {
    trial.runs.push_back({{"x", random_integers(DType::I32, {n, 4}, -9, 9, random)},
                          {"z", random_integers(DType::I32, {n, 4}, -9, 9, random)},
                          {"s", random_integers(DType::I32, {}, -1, 0, random)}});
  }
  EXPECT_EQ(examine(trial), "");
}

/// Changes one thing about a node, or about a node in one of its regions. Returns the node.
NodeId edit(Graph& graph, Random& random) {
  const NodeId id = static_cast<NodeId>(random() % graph.size());
  Node& node = graph.nodes[id];
  if (!node.regions.empty() && random() % 2 == 0) {
    std::shared_ptr<const Graph>& region = node.regions[random() % node.regions.size()];
    Graph changed = *region;
    if (changed.size() > 0) edit(changed, random);
    region = std::make_shared<Graph>(std::move(changed));
    return id;
  }
  const Node& other = graph[static_cast<NodeId>(random() % graph.size())];
  const auto set_one = [&](auto& list, const auto& value) {
    if (!list.empty()) list[random() % list.size()] = value;
  };
  const int small = static_cast<int>(random() % 5) - 1;
  const Index size = other.shape.empty() ? Index(small) : other.shape.back();
  switch (random() % 7) {
    case 0:
      set_one(node.operands, static_cast<NodeId>(random() % (id + 1)));
      break;
    case 1:
      set_one(node.axes, small);
      break;
    case 2:
      set_one(node.shape, size);
      break;
    case 3:
      set_one(node.indices, size / 2 + small);
      break;
    case 4:
      node.shape = other.shape;
      break;
    case 5:
      node.step = small;
      node.combiner = other.combiner;
      break;
    default:
      node.op = other.op;
  }
  return id;
}

/// The first edit that changes the text, and leaves one that the parser accepts. The edited node
/// becomes the only output, or else the first tensor after it does.
std::optional<Graph> accepted_edit(const Graph& graph, Random& random) {
  for (int attempt = 0; attempt < 200; ++attempt) {
    Graph changed = graph;
    NodeId last = edit(changed, random);
    if (print_graph(changed) == print_graph(graph)) continue;
    while (last + 1 < changed.size() && !has_elements(changed[last])) ++last;
    changed.nodes.resize(last + 1);
    std::erase_if(changed.inputs, [&](const Port& input) { return input.node > last; });
    if (changed.inputs.size() < graph.inputs.size()) continue;
    changed.outputs = {{"y", last}};
    changed.requirements.clear();
    try {
      return remove_dead_code(parse_graph(print_graph(changed)));
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

/// Whether the inputs pass the graph's checks, and leave its tensors small.
bool fits(const Graph& graph, const NamedTensors& inputs) {
  const Sizes sizes = sizes_of(graph, inputs);
  const SymbolNames known = names_of(symbols_of(graph));
  try {
    for (const Node& node : graph.nodes) {
      const Index count = product(node.shape);
      if (mentions_only(count, known) && size_at(count, sizes) >= 1'000'000) return false;
    }
    interpret(graph, inputs, {}, Floats::Declared);
  } catch (const Error&) {
    return false;
  }
  return true;
}

// After an edit, results may be inexact and subscripts out of range, so those verdicts pass.
TEST(TextGraphs, AreSafeToCompileAndRunAfterAnyEditThatParses) {
  const char* setting = std::getenv("BRAZE_EDIT_ATTEMPTS");
  const int count = setting != nullptr ? std::stoi(setting) : random_graph_count() / 10;
  int examined = 0;
  for (int seed = 0; seed < count; ++seed) {
    Random random(seed);
    Trial trial = random_trial(seed);
    const std::optional<Graph> graph = accepted_edit(trial.graph, random);
    if (!graph) continue;
    trial.graph = *graph;
    std::erase_if(trial.runs, [&](const NamedTensors& inputs) { return !fits(*graph, inputs); });
    EXPECT_THAT(examine(trial), testing::AnyOf("", testing::StartsWith("results differ"),
                                               testing::StartsWith("the interpreter refuses")))
        << "seed " << seed << "\n"
        << print_graph(*graph);
    examined += !trial.runs.empty();
  }
  EXPECT_GE(examined, count / 2);
}

}  // namespace
}  // namespace braze::test
