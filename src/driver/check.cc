#include <algorithm>

#include "braze/executable.h"
#include "driver/compilation.h"
#include "driver/difference.h"
#include "driver/progress.h"
#include "ir/diagnostics.h"
#include "ir/dtype.h"
#include "ir/interpreter.h"

namespace braze {
namespace {

/// A result is only as exact as the narrowest float that it was computed through.
std::vector<double> tolerances(const Graph& graph) {
  std::vector<double> tolerance;
  for (const Node& node : graph.nodes) {
    double own = node.operands.empty() ? 0 : tolerance_of(node.dtype);
    for (const NodeId operand : node.operands) own = std::max(own, tolerance[operand]);
    tolerance.push_back(own);
  }
  return tolerance;
}

/// One for each output of `graph`, which are the first of `results`.
std::vector<Comparison> compare(const Graph& graph, const NamedTensors& inputs,
                                const Executable::Outputs& results) {
  std::vector<NodeId> wanted;
  wanted.reserve(graph.outputs.size());
  for (const Port& output : graph.outputs) wanted.push_back(output.node);
  announce("interpreting");
  const std::vector<Tensor> expected = interpret(graph, inputs, wanted, Floats::Wide);
  const std::vector<double> tolerance = tolerances(graph);
  std::vector<Comparison> comparisons;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const auto& [name, got] = results[i];
    comparisons.push_back(
        {name, relative_error(got, expected[i]), is_float(got.dtype()) ? tolerance[wanted[i]] : 0});
  }
  return comparisons;
}

bool differs(const Comparison& comparison) { return comparison.error > comparison.tolerance; }

/// The first launch that stores a result for which `comparisons`, by output, show a difference.
std::optional<std::pair<KernelSummary, Comparison>> first_difference(
    const Compilation& compilation, const std::vector<Comparison>& comparisons) {
  const Program& program = compilation.program;
  for (size_t i = 0; i < program.launches.size(); ++i) {
    for (const TensorId id : program.launches[i].arguments) {
      const int64_t output = program.tensors[id].port - std::ssize(compilation.graph.inputs);
      if (output >= 0 && differs(comparisons[output]))
        return {{compilation.artifact.kernels()[i], comparisons[output]}};
    }
  }
  return std::nullopt;
}

}  // namespace

CheckReport check(const Model& model, const NamedTensors& inputs, const CompileOptions& options) {
  if (resolve_target(options.target).family != find_target("native").family)
    refuse("cannot check {}: a check runs the model, and this CPU is x86-64", options.target);
  const auto run = [&](const Compilation& compilation) {
    return Executable::load(compilation.artifact.bytes()).run(inputs);
  };
  const Compilation plain(model, options, Compilation::Goal::Artifact);
  CheckReport report{compare(plain.source, inputs, run(plain)), std::nullopt};
  if (std::ranges::none_of(report.outputs, differs)) return report;

  const Compilation exposed(model, options, Compilation::Goal::ExposeEveryTensor);
  report.first_difference = first_difference(exposed, compare(exposed.graph, inputs, run(exposed)));
  // The kernels agree with the rewritten graph, or differ only when memory is shared.
  if (!report.first_difference) report.first_difference = first_difference(plain, report.outputs);
  return report;
}

}  // namespace braze
