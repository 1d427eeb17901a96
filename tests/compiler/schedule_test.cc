#include "lowering/schedule.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "braze/ops.h"
#include "frontend/passes/passes.h"
#include "fusion/fusion.h"
#include "lowering/legality.h"
#include "lowering/passes.h"

namespace braze {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Kernel only_kernel(const Model& model) {
  const Graph graph = remove_dead_code(infer_shapes(Builder::of(model)));
  return fuse(graph, find_target("x86-64-v3"), nullptr).kernels.at(0);
}

/// l0[i0] = max over i1;  out0[i0, i1] = x - l0[i0]
Kernel centring() {
  Model model;
  const Value x = model.input("x", DType::F32, {"M", "N"});
  model.output("y", x - reduce_max(x, {1}));
  return only_kernel(model);
}

auto is_refused(const std::string& reason) { return ThrowsMessage<Error>(HasSubstr(reason)); }

TEST(Schedule, StepsBuildTheLoops) {
  const Nest nest = replay(centring(), {{"l0", Parallel{{"$i0"}}},
                                        {"out0", Parallel{{"$i0"}}},
                                        {"out0", Share{{"$i0"}}},
                                        {"out0", Split{"$i1", 64}}});
  prove_legal(nest);
  const std::string loops = to_string(build_loops(nest));
  EXPECT_THAT(loops, HasSubstr("parallel $i0 < M:\n    l0: float32[1]\n"));
  EXPECT_THAT(loops, testing::ContainsRegex(R"(for \$i1.o < .*for \$i1.i < min)"));
}

TEST(Schedule, ALocalThatIsNotSharedKeepsEveryRow) {
  EXPECT_THAT(to_string(build_loops(unscheduled(centring()))), HasSubstr("l0: float32[M]"));
}

TEST(Schedule, IslRefusesAReadOfAnUnfinishedReduction) {
  const Nest nest = replay(centring(), {{"out0", Share{{"$i1"}}}});
  EXPECT_THAT([&] { prove_legal(nest); },
              is_refused("loop $i1 carries the dependence from l0 to out0"));
}

TEST(Schedule, IslRefusesAParallelReduction) {
  const Nest nest =
      replay(centring(),
             {{"l0", Parallel{{"$i1"}}}, {"out0", Parallel{{"$i1"}}}, {"out0", Share{{"$i1"}}}});
  EXPECT_THAT([&] { prove_legal(nest); },
              is_refused("loop $i1 carries the dependence from l0 to l0"));
}

TEST(Schedule, IslSeesThroughASplit) {
  Schedule steps = {{"l0", Split{"$i0", 4}}, {"out0", Split{"$i0", 4}}, {"out0", Share{{"$i0.i"}}}};
  EXPECT_NO_THROW(prove_legal(replay(centring(), steps)));
  for (const char* stage : {"l0", "out0"}) steps.push_back({stage, Reorder{{"$i0.i"}}});
  EXPECT_THAT([&] { prove_legal(replay(centring(), steps)); }, is_refused("loop $i1 carries"));
}

TEST(Schedule, AStepThatDoesNotFitIsNamed) {
  EXPECT_THAT([] { replay(centring(), {{"l0", Split{"$k", 4}}}); },
              is_refused("step 'l0: split $k by 4' of kernel reduce0: there is no loop $k"));
}

TEST(Schedule, ALevelSurvivesASplitOfAnOuterLoop) {
  const Schedule steps = {{"out0", Split{"$i0", 4}}, {"out0", Parallel{{"$i1"}}}};
  EXPECT_EQ(replay(centring(), steps).stages.back().parallel_depth, 3);
  EXPECT_THAT([] { replay(centring(), {{"out0", Share{{"$k"}}}}); },
              is_refused("there is no loop $k"));
}

TEST(Schedule, StoredSpellingsGiveTheSameLoops) {
  const auto loops = [](std::initializer_list<const char*> lines) {
    Schedule steps;
    for (const char* line : lines) steps.push_back(parse_step(line));
    return to_string(build_loops(replay(centring(), steps)));
  };
  EXPECT_EQ(loops({"l0: tile $i1 in 4|1 x 8", "out0: tile $i1 in 2|1 x 1", "l0: parallel 1",
                   "out0: parallel 1", "out0: share 1", "out0: keep %1 before out0 at depth 1",
                   "kept3: share 0"}),
            loops({"l0: vectorize $i1 by 8 unrolled 4|1", "out0: unroll $i1 by 2|1",
                   "l0: parallel $i0", "out0: parallel $i0", "out0: share $i0",
                   "out0: keep %1 before out0 at $i0", "kept3: share root"}));
  EXPECT_THAT([&] { loops({"l0: parallel 3"}); }, is_refused("there are not 3 loops"));
}

TEST(Schedule, AScanKeepsTheOrderOfItsSteps) {
  Model model;
  model.output("y", cumulative_sum(model.input("x", DType::F32, {"M", 16}), 1));
  const Kernel kernel = only_kernel(model);
  EXPECT_THAT([&] { replay(kernel, {{"l0", Split{"$i1", 4}}, {"l0", Reorder{{"$i1.o"}}}}); },
              is_refused("a scan has to keep the order of its steps"));
  EXPECT_THAT([&] { replay(kernel, {{"l0", Subtotal{"$i1"}}}); },
              is_refused("a scan's reader needs every running total"));
  EXPECT_NO_THROW(replay(kernel, {{"l0", Reorder{{"$i0"}}}}));
}

TEST(Schedule, LoopsThatIndexALocalCannotBeCollapsed) {
  const Nest nest = replay(centring(), {{"out0", Collapse{{"$i0", "$i1"}}}});
  EXPECT_THAT([&] { prove_legal(nest); }, is_refused("out0 collapses loops that index a local"));
}

TEST(Schedule, AGpusLocalNeedsAFixedSize) {
  const Nest nest = replay(centring(), {{"l0", RunIn{{.size = 32}}}});
  EXPECT_THAT([&] { build_loops(nest); },
              is_refused("kernel reduce0 keeps M elements of l0, but a GPU needs a fixed number"));
}

TEST(Schedule, SoftmaxKeepsItsExponentials) {
  Model model;
  model.output("y", softmax(model.input("x", DType::F32, {"M", "N"}), 1));
  const Kernel kernel = only_kernel(model);
  const Target target = find_target("x86-64-v3");
  const Nest nest = replay(kernel, designs_for(kernel, target)[0].draw({}).schedule);
  const std::vector<Expr> last_sweep = subexpressions(nest.stages.back().stage.value);
  EXPECT_TRUE(std::ranges::none_of(last_sweep, [](const Expr& e) { return e.is(Op::Exp); }));
}

}  // namespace
}  // namespace braze
