#include <gmock/gmock.h>

#include "frontend/builder.h"
#include "ir/graph_text.h"
#include "values/guarded.h"
#include "values/isolation.h"

namespace braze::test {
namespace {

/// The refusal, if any, of a run that copies one of 8 elements, whether or not `start` is among
/// them.
std::string run_slice_from(int start) {
  Graph graph = parse_graph(R"(braze graph 1
      %0: int32[8] = input
      %1: int32[1] = slice %0 axes [0] indices [0]
      input "x" is %0
      output "y" is %1)");
  graph.nodes[1].indices = {start};
  const Artifact artifact = compile(Builder::model_of(graph), {.target = targets()[0]});
  const auto refusal = [&]() -> std::string {
    try {
      load_guarded(artifact)({{"x", Tensor(DType::I32, {8})}});
      return {};
    } catch (const Error& error) {
      return error.what();
    }
  };
  return isolated(refusal, /*cpu_seconds=*/20);
}

TEST(GuardedRuns, CatchAReadOfOneElementBeyondEitherEnd) {
  EXPECT_EQ(run_slice_from(7), "");
  EXPECT_THAT(run_slice_from(-1), testing::HasSubstr("before the start of the allocation"));
  EXPECT_THAT(run_slice_from(8), testing::HasSubstr("past the end of the allocation"));
}

}  // namespace
}  // namespace braze::test
