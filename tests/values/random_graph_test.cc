// Random graphs against the interpreter. To search further, or to repeat one failure:
//
//   BRAZE_RANDOM_SEED=1000 BRAZE_RANDOM_COUNT=5000 compiler_test --gtest_filter='RandomGraphs.*'

#include "values/random_graph.h"

#include <cstdlib>

#include "sweep_size.h"
#include "values/isolation.h"
#include "values/shrink.h"

namespace braze::test {
namespace {

constexpr int kCpuSeconds = 300;

int setting(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoi(text) : otherwise;
}

/// The usual target takes three turns for each one of another's.
Trial trial_for(int seed) {
  Trial trial = random_trial(seed);
  const size_t turn = seed % (targets().size() + 2);
  trial.target = targets()[turn < 3 ? 0 : turn - 2];
  return trial;
}

std::string shrunk_report(const Trial& trial, int seed) {
  const Trial small = shrink(trial, examine);
  const std::string stem = fmt::format("{}braze-{}-{}", testing::TempDir(), small.target, seed);
  return examine(small) + "\n\n" + save_for_replay(small, stem);
}

/// Empty if the seed passes.
std::string report_on(int seed) {
  try {
    const Trial trial = trial_for(seed);
    const Verdict verdict = examine(trial);
    if (verdict.empty()) return {};
    // Shrinking runs the interpreter and the sketches, which may be what crashes.
    return verdict +
           "\nshrunk: " + isolated([&] { return shrunk_report(trial, seed); }, kCpuSeconds);
  } catch (const Error& error) {
    return fmt::format("the builder refuses: {}", error.what());
  }
}

TEST(RandomGraphs, AgreeWithTheInterpreter) {
  const int first = setting("BRAZE_RANDOM_SEED", 0);
  const int count = setting("BRAZE_RANDOM_COUNT", sweep_size(random_graph_count()));
  warm_up();
  for (int seed = first; seed < first + count; ++seed) {
    // The builder may crash too.
    const std::string report = isolated([&] { return report_on(seed); }, 2 * kCpuSeconds);
    if (!report.empty()) ADD_FAILURE() << "seed " << seed << ": " << report;
    if ((seed + 1) % 1000 == 0) fmt::print(stderr, "tried seeds {} to {}\n", first, seed);
  }
}

}  // namespace
}  // namespace braze::test
