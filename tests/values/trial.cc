#include "values/trial.h"

#include <fmt/ranges.h>

#include <fstream>

#include "braze/ops.h"
#include "cli/npz.h"
#include "driver/compilation.h"
#include "frontend/builder/builder.h"
#include "frontend/importers/within.h"
#include "ir/interpreter/interpreter.h"
#include "ir/text/graph_text.h"
#include "lowering/legality.h"
#include "values/difference.h"
#include "values/guarded.h"
#include "values/isolation.h"
#include "values/random_schedule.h"

namespace braze::test {
namespace {

constexpr int kCpuSeconds = 60;

bool is_internal(const Error& error) {
  return std::string_view(error.what()).find("internal error") != std::string_view::npos;
}

std::string random_schedules(const Model& model, const Trial& trial) {
  const Compilation fused(model, {.target = trial.target}, Compilation::Goal::Schedules);
  const Target target = resolve_target(trial.target);
  ScheduleFile file;
  for (const Kernel& kernel : fused.program.kernels) {
    // Reseed for each kernel, so that it keeps its knobs when shrinking removes other kernels.
    Random random(*trial.knobs);
    try {
      const std::vector<Variant> variants = with_random_knobs(kernel, target, random);
      prove_legal(replay(kernel, variants[0].schedule));
      file.add(kernel, variants);
    } catch (const Error& error) {
      if (is_internal(error)) throw;
    }
  }
  return file.text();
}

std::vector<Tensor> expected_outputs(const Graph& graph, const NamedTensors& inputs) {
  std::vector<NodeId> wanted;
  wanted.reserve(graph.outputs.size());
  for (const Port& output : graph.outputs) wanted.push_back(output.node);
  return interpret(graph, inputs, wanted, Floats::Declared);
}

void examine_here(const Trial& trial) {
  std::vector<std::vector<Tensor>> expected;
  within("the interpreter refuses", [&] {
    for (const NamedTensors& inputs : trial.runs)
      expected.push_back(expected_outputs(trial.graph, inputs));
  });
  const Model model = within("the text is refused", [&] {
    return Builder::model_of(parse_graph(print_graph(trial.graph)));
  });
  const Runner run = within("compiling fails", [&] {
    const std::optional<Artifact> turned = compile_with_knobs(model, trial);
    return load_guarded(turned ? *turned : compile(model, {.target = trial.target}));
  });
  braze_set_num_threads(trial.threads);
  for (size_t i = 0; i < trial.runs.size(); ++i) {
    const Executable::Outputs actual = within("running fails", [&] { return run(trial.runs[i]); });
    for (size_t j = 0; j < expected[i].size(); ++j) {
      const auto& [name, tensor] = actual.at(j);
      const std::string difference = first_difference(tensor, expected[i][j], {});
      if (!difference.empty()) refuse("results differ: output '{}' {}", name, difference);
    }
  }
}

}  // namespace

void warm_up() {
  [[maybe_unused]] static const bool once = [] {
    Model model;
    model.output("y", -model.input("x", DType::F32, {1}));
    const CompiledModel compiled(model);
    return !compiled.run(compiled.random_inputs({})).empty();
  }();
}

Verdict examine(const Trial& trial) {
  warm_up();
  const auto verdict = [&]() -> Verdict {
    try {
      examine_here(trial);
      return {};
    } catch (const Error& error) {
      return error.what();
    }
  };
  return isolated(verdict, kCpuSeconds);
}

std::optional<Artifact> compile_with_knobs(const Model& model, const Trial& trial) {
  if (!trial.knobs) return std::nullopt;
  try {
    return compile(model, {.target = trial.target, .schedules = random_schedules(model, trial)});
  } catch (const Error& error) {
    if (is_internal(error)) throw;
    return std::nullopt;
  }
}

Sizes sizes_of(const Graph& graph, const NamedTensors& inputs) {
  Sizes sizes;
  for (const auto& [name, id, _] : graph.inputs) {
    for (size_t axis = 0; axis < graph[id].shape.size(); ++axis) {
      const Atom* atom = as_atom(graph[id].shape[axis]);
      if (atom && atom->kind == AtomKind::Symbol) sizes[atom->name] = inputs.at(name).shape()[axis];
    }
  }
  return sizes;
}

std::string save_for_replay(const Trial& trial, const std::filesystem::path& stem) {
  const std::string graph = print_graph(trial.graph), path = stem.string();
  const NamedTensors& inputs = trial.runs.at(0);
  std::ofstream(path + ".braze") << graph;
  write_npz(path + ".npz", Executable::Outputs(inputs.begin(), inputs.end()));
  std::string command =
      fmt::format("BRAZE_NUM_THREADS={1} braze check {0}.braze --inputs {0}.npz --target {2}", path,
                  trial.threads, trial.target);
  std::string schedules;
  if (trial.knobs) {
    schedules = random_schedules(Builder::model_of(trial.graph), trial);
    std::ofstream(path + ".schedules") << schedules;
    command += fmt::format(" --schedules {}.schedules", path);
  }
  return fmt::format("{}\n{}\nsizes: {}\n{}\n", graph, schedules, sizes_of(trial.graph, inputs),
                     command);
}

}  // namespace braze::test
