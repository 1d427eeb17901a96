#include "explain/explainer.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "driver/labels.h"
#include "driver/progress.h"
#include "explain/describe.h"
#include "explain/instructions.h"
#include "explain/work.h"
#include "frontend/builder/builder.h"
#include "ir/graph/symbols.h"

namespace braze::explain {
namespace {

using Json = nlohmann::json;

/// Returns nothing if this machine's CPU cannot run the artifact.
std::optional<Executable> load_here(const Artifact& artifact, const Target& target) {
  if (target.is_gpu()) return std::nullopt;
  try {
    return Executable::load(artifact.bytes());
  } catch (const Error&) {
    if (target.name == find_target("native").name) throw;
    return std::nullopt;
  }
}

/// Flags each launch that takes a noticeable share of the run, and far longer than both its bytes
/// and its operations should. Tiny launches are left out, since starting them is all that they
/// cost.
void flag_shortfalls(std::vector<LaunchText>& launches, const Roof& roof) {
  constexpr double kFarBelow = 0.1;
  constexpr double kNoticeableShare = 0.02;
  constexpr double kLeastSeconds = 10e-6;
  double total = 0;
  for (const LaunchText& launch : launches) total += launch.work.value().seconds.value_or(0);
  for (LaunchText& launch : launches) {
    Work& work = launch.work.value();
    const double seconds = work.seconds.value_or(0);
    if (seconds < std::max(kNoticeableShare * total, kLeastSeconds)) continue;
    const double least =
        std::max(work.bytes / roof.bytes_per_second, work.operations / roof.operations_per_second);
    if (least < kFarBelow * seconds) work.shortfall = least / seconds;
  }
}

Json trace_event(const std::string& name, const Span& span, Json details) {
  constexpr double kMicroseconds = 1e6;
  return {{"name", name},
          {"ph", "X"},
          {"pid", 1},
          {"tid", 1},
          {"ts", span.start * kMicroseconds},
          {"dur", span.seconds() * kMicroseconds},
          {"args", std::move(details)}};
}

}  // namespace

Explainer::Explainer(const Model& model, const CompileOptions& options)
    : source_(Builder::of(model).source()),
      target_(resolve_target(options.target)),
      compilation_(model, options, Compilation::Goal::Explanation) {}

tuning::SymbolValues Explainer::sizes_of(const NamedTensors& inputs) const {
  tuning::InputShapes shapes;
  for (const auto& [name, tensor] : inputs) shapes[name] = tensor.shape();
  for (const auto& [name, id, _] : compilation_.graph.inputs) {
    if (compilation_.graph[id].defines.empty() || !inputs.contains(name)) continue;
    shapes[name].resize(inputs.at(name).size());
    for (int64_t i = 0; int64_t& size : shapes[name]) size = inputs.at(name).integer(i++);
  }
  return tuning::sizes_from(compilation_.graph, shapes);
}

Explanation Explainer::describe() const {
  return {source_, target_.name, artifact().op_count(), describe_kernels(compilation_, target_),
          describe_launches(compilation_)};
}

Explanation Explainer::measure(const NamedTensors& inputs, double seconds) const {
  Explanation explanation = describe();
  const Program& program = compilation_.program;
  const Graph& graph = compilation_.graph;
  tuning::SymbolValues sizes = sizes_of(inputs);
  for (const Index& symbol : symbols_of(graph)) {
    if (!name_of(symbol).starts_with('$'))
      explanation.sizes[given_name(*as_atom(symbol))] = sizes.at(name_of(symbol));
  }

  std::vector<std::vector<double>> times(program.launches.size());
  // How often the first run made each launch.
  std::vector<double> counts;
  if (const auto executable = load_here(artifact(), target_)) {
    announce("timing");
    const std::vector<TimedRun> runs = time_runs(*executable, inputs, seconds, /*observes=*/true);
    for (const TimedRun& run : runs) {
      if (!run.is_observed) break;
      for (std::vector<double>& samples : times) samples.push_back(0);
      for (const Span& launch : run.launches) times[launch.position].back() += launch.seconds();
    }
    counts.resize(times.size());
    for (const Span& launch : runs[0].launches) ++counts[launch.position];
    for (size_t i = symbols_of(graph).size(); const Index& symbol : computed_symbols(graph))
      sizes[name_of(symbol)] = runs[0].symbols[i++];
    explanation.roof = measure_roof();
  }

  const std::vector<Instructions> instructions =
      target_.is_gpu() ? std::vector<Instructions>(program.launches.size())
                       : count_instructions(compilation_, target_, sizes);
  for (LaunchText& launch : explanation.launches) launch.work = Work();
  for (size_t position = 0; position < program.launches.size(); ++position) {
    const Launch& launch = program.launches[position];
    const tuning::SymbolValues own = tuning::sizes_in_launch(program, position, sizes);
    const Chain* chain = range_holding(program.chains, position);
    const size_t counted = chain != nullptr ? chain->end - 1 : position;
    // Only a run knows which branches it takes, and when its loops stop.
    const auto planned =
        static_cast<double>(std::max<int64_t>(tuning::steps_around(launch, own), 1));
    const double share = counts.empty() ? 1 : counts[counted] / planned;
    const double repeats = share * static_cast<double>(tuning::repeats_of(program, position, own));
    Work& work = explanation.launches[counted].work.value();
    work.bytes +=
        repeats * static_cast<double>(tuning::value_at(bytes_moved(program, launch, &own), own));
    work.operations += repeats * count_operations(program.kernels[launch.kernel], own);
    work.instructions += instructions[position] * share;
    if (!times[position].empty()) work.seconds = median(times[position]);
  }
  if (explanation.roof) flag_shortfalls(explanation.launches, *explanation.roof);
  return explanation;
}

std::string Explainer::trace(const NamedTensors& inputs, const std::vector<TimedRun>& runs) const {
  const Program& program = compilation_.program;
  const tuning::SymbolValues sizes = sizes_of(inputs);
  const std::vector<std::string> labels = kernel_labels(program);

  Json events = {
      {{"name", "process_name"}, {"ph", "M"}, {"pid", 1}, {"args", {{"name", source_}}}}};
  for (const TimedRun& run : runs) {
    if (!run.is_observed) break;
    events.push_back(trace_event("run", run.whole, {{"sizes", tuning::describe(sizes)}}));
    for (const Span& span : run.launches) {
      const Launch& launch = program.launches[span.position];
      const std::string& label = labels[launch.kernel];
      events.push_back(trace_event(
          program.kernels[launch.kernel].name + (label.empty() ? "" : "." + label), span,
          {{"launch", span.position}, {"tasks", span.tasks}, {"nodes", launch.nodes}}));
    }
  }
  const Json file = {{"displayTimeUnit", "ns"}, {"traceEvents", std::move(events)}};
  return file.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace braze::explain
