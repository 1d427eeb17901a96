// The differential tester's own parts: what it generates, what it notices, and how it shrinks.

#include <gmock/gmock.h>

#include <csignal>
#include <regex>
#include <set>

#include "braze/ops.h"
#include "cli/npz.h"
#include "frontend/builder/builder.h"
#include "frontend/importers/formats.h"
#include "frontend/importers/source_files.h"
#include "ir/graph/symbols.h"
#include "ir/interpreter/interpreter.h"
#include "ir/text/graph_text.h"
#include "values/difference.h"
#include "values/guarded.h"
#include "values/isolation.h"
#include "values/random_graph.h"
#include "values/shrink.h"

namespace braze::test {
namespace {

using testing::HasSubstr;
using testing::IsSupersetOf;

constexpr int kCpuSeconds = 20;

struct Census {
  void add(const Graph& graph) {
    std::vector<int> views;
    for (const Node& node : graph.nodes) {
      ops.insert(info(node.op).name);
      if (!node.operands.empty()) dtypes.insert(node.dtype);
      if (node.op == Op::Scatter) scatters.insert(node.combiner);
      views.push_back(is_view(node.op) ? views[node.operands[0]] + 1 : 0);
      longest_view_chain = std::max(longest_view_chain, views.back());
      for (const auto& region : node.regions) add(*region);
    }
  }

  std::set<std::string_view> ops;
  std::set<DType> dtypes;
  std::set<Op> scatters;
  int longest_view_chain = 0;
};

TEST(RandomTrials, CoverEveryPrimitiveWithinAFullRunsSeeds) {
  Census census;
  std::set<int64_t> sizes, threads;
  for (int seed = 0; seed < random_graph_count(); ++seed) {
    const Trial trial = random_trial(seed);
    census.add(trial.graph);
    threads.insert(trial.threads);
    for (const NamedTensors& inputs : trial.runs) {
      for (const auto& [name, size] : sizes_of(trial.graph, inputs)) sizes.insert(size);
    }
  }
  std::set<std::string_view> primitives = {
#define BRAZE_OP_TEXT(name, text, ...) text,
      BRAZE_OPS(BRAZE_OP_TEXT)
#undef BRAZE_OP_TEXT
  };
  // Only `is_negative` reads a float's bits, only kernels have an Fma, and the settings of a model
  // would make its runs differ.
  for (const Op absent : {Op::Bitcast, Op::Fma, Op::Setting}) primitives.erase(info(absent).name);
  EXPECT_EQ(census.ops, primitives);
  EXPECT_THAT(census.dtypes, IsSupersetOf(kAllDTypes));
  EXPECT_EQ(census.scatters, (std::set{kReplace, Op::Add, Op::Mul, Op::Min, Op::Max}));
  EXPECT_GE(census.longest_view_chain, 6);
  EXPECT_THAT(sizes, IsSupersetOf({0, 1, 2, 5003}));
  EXPECT_THAT(threads, IsSupersetOf({1, 2, 7}));
}

TEST(RandomTrials, MostlyHaveKnobsThatTheCompilerAccepts) {
  int accepted = 0;
  for (int seed = 0; seed < 10; ++seed) {
    Trial trial = random_trial(seed);
    trial.knobs = seed;
    accepted += compile_with_knobs(Builder::model_of(trial.graph), trial).has_value();
  }
  EXPECT_GE(accepted, 8);
}

TEST(RandomTrials, MayChoosePanelsThatLeaveNoRegistersForRows) {
  Model model;
  model.output(
      "y", matmul(model.input("a", DType::I32, {9, 2}), model.input("b", DType::I32, {2, 260})));
  Trial trial = {Builder::of(model).graph(), {}};
  trial.target = "x86-64-v2";
  int accepted = 0;
  for (int seed = 0; seed < 20; ++seed) {
    trial.knobs = seed;
    accepted += compile_with_knobs(model, trial).has_value();
  }
  EXPECT_GE(accepted, 16);
}

TEST(RandomTrials, SurviveBeingPrintedAndParsed) {
  for (int seed = 0; seed < 100; ++seed) {
    // The parser adds the conditions on sizes that the text leaves unstated.
    const auto nodes_of = [](const Graph& graph) {
      return std::regex_replace(print_graph(graph), std::regex(" *require .*\n"), "");
    };
    const Graph graph = random_trial(seed).graph;
    const Graph parsed = parse_graph(print_graph(graph));
    EXPECT_EQ(print_graph(parse_graph(print_graph(parsed))), print_graph(parsed));
    // A computed symbol that is parsed counts as the user's, which reorders the terms of a sum.
    EXPECT_EQ(parsed.size(), graph.size());
    if (computed_symbols(graph).empty()) {
      EXPECT_EQ(nodes_of(parsed), nodes_of(graph));
    }
  }
}

std::string run_slice_from(int start) {
  const Runner run = load_guarded(compile(unchecked_element(start)));
  return isolated([&] { return run({{"x", Tensor(DType::I32, {8})}})[0].first; }, kCpuSeconds);
}

TEST(GuardPages, CatchAReadOfOneElementBeyondEitherEnd) {
  EXPECT_EQ(run_slice_from(0), "y");
  EXPECT_EQ(run_slice_from(7), "y");
  EXPECT_THAT(run_slice_from(-1), HasSubstr("crash: "));
  EXPECT_THAT(run_slice_from(8), HasSubstr("crash: "));
}

TEST(Isolation, EndsAHang) {
  const auto hang = []() -> std::string {
    for (volatile bool spins = true; spins;) continue;
    return {};
  };
  EXPECT_THAT(isolated(hang, 1), HasSubstr("crash: "));
}

/// The first trial of 20 nodes or more that `judge` fails.
Trial large_failure(const Judge& judge) {
  for (int seed = 0;; ++seed) {
    Trial trial = random_trial(seed);
    if (trial.graph.size() >= 20 && !judge(trial).empty()) return trial;
  }
}

/// The op of each tensor that has operands.
std::vector<Op> ops_of(const Graph& graph) {
  std::vector<Op> ops;
  for (const Node& node : graph.nodes) {
    if (!node.operands.empty() && has_elements(node)) ops.push_back(node.op);
  }
  return ops;
}

/// Stands for a compiler that multiplies where a scan should add.
Verdict judge_wrong_scans(const Trial& trial) {
  Graph wrong = trial.graph;
  for (Node& node : wrong.nodes) {
    if (node.op == Op::Scan) node.combiner = Op::Mul;
  }
  try {
    parse_graph(print_graph(trial.graph));
    for (const NamedTensors& inputs : trial.runs) {
      for (const auto& [name, id, _] : trial.graph.outputs) {
        const Tensor expected = interpret(trial.graph, inputs, {{id}}, Floats::Declared)[0];
        const Tensor actual = interpret(wrong, inputs, {{id}}, Floats::Declared)[0];
        if (!first_difference(actual, expected, {}).empty()) return "results differ: " + name;
      }
    }
  } catch (const Error& error) {
    return std::string("refused: ") + error.what();
  }
  return {};
}

TEST(Shrinking, LeavesOnlyTheOpThatIsWrongInFilesThatReplayIt) {
  const Trial small = shrink(large_failure(judge_wrong_scans), judge_wrong_scans);
  EXPECT_EQ(ops_of(small.graph), std::vector{Op::Scan});
  EXPECT_EQ(small.runs.size(), 1);
  EXPECT_EQ(small.threads, 1);
  EXPECT_FALSE(small.knobs);

  const std::string stem = fmt::format("{}braze-shrunk-{}", testing::TempDir(), getpid());
  EXPECT_THAT(save_for_replay(small, stem), HasSubstr("braze check " + stem + ".braze --inputs"));
  const Model model = load_model(stem + ".braze", {});
  const Trial replayed = {Builder::of(model).graph(), {read_npz(stem + ".npz")}};
  EXPECT_THAT(judge_wrong_scans(replayed), HasSubstr("results differ"));
  EXPECT_EQ(examine(replayed), "");
  for (const char* extension : {".braze", ".npz"}) std::filesystem::remove(stem + extension);
}

/// Stands for a compiler that crashes on a concat, but only with random knobs, several threads and
/// a size above 4.
Verdict judge_crashing_concats(const Trial& trial) {
  try {
    for (const NamedTensors& inputs : trial.runs)
      interpret(trial.graph, inputs, {}, Floats::Declared);
  } catch (const Error& error) {
    return std::string("refused: ") + error.what();
  }
  const auto work = [&] {
    for (const NamedTensors& inputs : trial.runs) {
      for (const auto& [name, size] : sizes_of(trial.graph, inputs)) {
        if (size > 4 && trial.knobs && trial.threads > 1 &&
            std::ranges::count(trial.graph.nodes, Op::Concat, &Node::op) > 0) {
          std::raise(SIGKILL);
        }
      }
    }
    return Verdict();
  };
  return isolated(work, kCpuSeconds);
}

TEST(Shrinking, KeepsTheSizeTheKnobsAndTheThreadsThatACrashNeeds) {
  const Trial small = shrink(large_failure(judge_crashing_concats), judge_crashing_concats);
  EXPECT_EQ(ops_of(small.graph), std::vector{Op::Concat});
  EXPECT_THAT(sizes_of(small.graph, small.runs.at(0)),
              testing::AllOf(testing::Contains(testing::Pair(testing::_, 5)),
                             testing::Each(testing::Pair(testing::_, testing::Le(5)))));
  EXPECT_EQ(small.threads, 2);
  EXPECT_TRUE(small.knobs);
}

TEST(Replay, HasTheSchedulesThatTheKnobsGave) {
  Trial trial = random_trial(0);
  trial.knobs = 1;
  const std::string stem = fmt::format("{}braze-knobs-{}", testing::TempDir(), getpid());
  EXPECT_THAT(save_for_replay(trial, stem), HasSubstr("--schedules " + stem + ".schedules"));
  const std::string schedules = read_file(stem + ".schedules");
  EXPECT_THAT(schedules_of(load_model(stem + ".braze", {}), {.schedules = schedules}),
              HasSubstr("variant _turned"));
  for (const char* extension : {".braze", ".npz", ".schedules"})
    std::filesystem::remove(stem + extension);
}

}  // namespace
}  // namespace braze::test
