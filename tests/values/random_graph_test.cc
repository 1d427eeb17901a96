// Random graphs against the interpreter. To search further, or to repeat one failure:
//
//   BRAZE_RANDOM_SEED=1000 BRAZE_RANDOM_COUNT=5000 compiler_test --gtest_filter='RandomGraphs.*'

#include "values/random_graph.h"

#include <cstdlib>

#include "frontend/builder.h"
#include "values/reference.h"

namespace braze::test {
namespace {

auto seeds() {
  const auto setting = [](const char* name, int otherwise) {
    const char* text = std::getenv(name);
    return text != nullptr ? std::stoi(text) : otherwise;
  };
  const int first = setting("BRAZE_RANDOM_SEED", 0);
  return testing::Range(first, first + setting("BRAZE_RANDOM_COUNT", random_graph_count()));
}

/// The usual target takes three turns for each one of another's.
const std::string& target_for(int seed) {
  const size_t turn = seed % (targets().size() + 2);
  return targets()[turn < 3 ? 0 : turn - 2];
}

class RandomGraphs : public testing::TestWithParam<int> {};

TEST_P(RandomGraphs, AgreeWithTheInterpreter) {
  const auto [model, runs] = random_graph(GetParam());
  SCOPED_TRACE("\n" + to_string(Builder::of(model).graph()));
  try {
    const CompiledModel compiled(model, target_for(GetParam()));
    for (const NamedTensors& inputs : runs) ASSERT_TRUE(compiled.agrees(inputs));
  } catch (const Error& error) {
    // Caught here, where the trace still shows the graph.
    FAIL() << error.what();
  }
}

INSTANTIATE_TEST_SUITE_P(, RandomGraphs, seeds(), testing::PrintToStringParamName());

}  // namespace
}  // namespace braze::test
