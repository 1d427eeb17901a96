// An artifact with a second program for pinned sizes, against the interpreter.

#include "driver/pins.h"

#include "driver/compilation.h"
#include "driver/pipeline.h"
#include "driver/record_lookup.h"
#include "fusion/joining.h"
#include "ir/graph/symbols.h"
#include "ir/interpreter/interpreter.h"
#include "sweep_size.h"
#include "values/difference.h"
#include "values/isolation.h"
#include "values/random_graph.h"

namespace braze::test {
namespace {

constexpr int kCpuSeconds = 60;

Executable compile_with_pins(const Graph& graph, const Sizes& given) {
  std::vector<int64_t> sizes;
  for (const Index& symbol : input_symbols(graph)) sizes.push_back(given.at(name_of(symbol)));
  const Settings pins = pins_at(sizes);
  const Target target = resolve_target("native");
  PassLog log;
  const Fused usual = rewrite_and_fuse(graph, target, {}, log);
  const Fused special = rewrite_and_fuse(pinned(graph, pins), target, {}, log);
  const Program program =
      with_alternative(with_shared_buffers(usual, log), matches_pins(graph, pins),
                       with_shared_buffers(special, log));
  const auto schedule = [&](const Kernel& kernel) {
    return RecordLookup().variants(kernel, target);
  };
  CodeStore code;
  return Executable::load(
      assemble_artifact({build_module(usual.graph, program, schedule, target, code, log)}));
}

/// Pins the sizes of one of the trial's runs, and makes all of them.
std::string differences(const Trial& trial, size_t pinned_run) {
  const Graph& graph = trial.graph;
  const Executable executable = compile_with_pins(graph, sizes_of(graph, trial.runs[pinned_run]));
  std::vector<NodeId> wanted(graph.outputs.size());
  std::ranges::transform(graph.outputs, wanted.begin(), &Port::node);
  std::string found;
  for (const NamedTensors& inputs : trial.runs) {
    const std::vector<Tensor> expected = interpret(graph, inputs, wanted, Floats::Declared);
    for (size_t i = 0; const auto& [name, tensor] : executable.run(inputs))
      found += first_difference(tensor, expected[i++], {});
  }
  return found;
}

TEST(Pins, ChangeNoResultOfARandomGraph) {
  warm_up();
  for (int seed = 0; seed < sweep_size(200); ++seed) {
    const Trial trial = random_trial(seed);
    const auto verdict = [&]() -> std::string {
      try {
        return differences(trial, seed % trial.runs.size());
      } catch (const Error& error) {
        return error.what();
      }
    };
    EXPECT_EQ(isolated(verdict, kCpuSeconds), "") << "seed " << seed;
  }
}

}  // namespace
}  // namespace braze::test
