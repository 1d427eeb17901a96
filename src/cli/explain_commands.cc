// The commands that show what a model's kernels are, and how long they take.

#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/print.h"
#include "cli/progress_line.h"
#include "driver/files.h"
#include "explain/explainer.h"
#include "explain/page.h"
#include "explain/text.h"
#include "ir/diagnostics.h"
#include "tuning/report.h"

namespace braze {
namespace {

void print_timing(const Executable& executable, const NamedTensors& inputs,
                  const std::vector<explain::TimedRun>& runs) {
  std::vector<double> times;
  times.reserve(runs.size());
  for (const explain::TimedRun& run : runs) times.push_back(run.whole.seconds());
  print_inputs(inputs);
  print_line("median {}, best {} in {} runs ({}, {})", tuning::format_time(explain::median(times)),
             tuning::format_time(std::ranges::min(times)), times.size(), executable.target(),
             count_of(braze_get_num_threads(), "thread"));
}

void bench(const Executable& executable, const NamedTensors& inputs, double seconds) {
  print_timing(executable, inputs, explain::time_runs(executable, inputs, seconds));
}

void bench_with_trace(const Model& model, const NamedTensors& inputs, const Request& request) {
  const CompileOptions options = compile_options(request);
  if (resolve_target(options.target).is_gpu())
    refuse("--trace times the CPU's launches: for a card's, use NVIDIA's Nsight Systems");
  const auto explainer = with_progress([&] { return explain::Explainer(model, options); });
  const Executable executable = Executable::load(explainer.artifact().bytes());
  const auto runs = explain::time_runs(executable, inputs, request.seconds, /*observes=*/true);
  const std::string trace = explainer.trace(inputs, runs);
  write_file_atomically(request.output, std::as_bytes(std::span(trace)));
  print_timing(executable, inputs, runs);
}

}  // namespace

void bench_command(const Request& request) {
  protect_sources(request);
  if (is_artifact(request.model)) {
    const Executable executable = load_artifact(request);
    if (request.inputs.empty()) refuse("give --inputs, or the model file to make inputs from");
    if (!request.output.empty()) refuse("--trace needs the model file, to name the launches");
    return bench(executable, given_inputs(executable, request), request.seconds);
  }
  const Model model = load_model(request);
  const NamedTensors inputs = given_or_sample_inputs(model, request);
  if (!request.output.empty()) return bench_with_trace(model, inputs, request);
  const Artifact artifact = with_progress([&] { return compile(model, compile_options(request)); });
  bench(Executable::load(artifact.bytes()), inputs, request.seconds);
}

void explain_command(const Request& request) {
  protect_sources(request);
  const explain::Explanation explanation = with_progress([&] {
    const Model model = load_model(request);
    if (request.inputs.empty())
      return explain::Explainer(model, compile_options(request)).describe();
    const NamedTensors inputs = given_or_sample_inputs(model, request);
    return explain::Explainer(model, compile_options(request)).measure(inputs, request.seconds);
  });
  if (request.output.empty()) return print_lines(to_string(explanation));
  const std::string page = explain::html_page(explanation);
  write_file_atomically(request.output, std::as_bytes(std::span(page)));
}

}  // namespace braze
