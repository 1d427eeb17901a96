#include "driver/check.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "braze/executable.h"
#include "driver/awkward_inputs.h"
#include "driver/compilation.h"
#include "driver/difference.h"
#include "driver/progress.h"
#include "ir/diagnostics.h"
#include "ir/dtype.h"
#include "ir/graph/symbols.h"
#include "ir/interpreter/interpreter.h"
#include "ir/kernel/back_to_back.h"

namespace braze {
namespace {

/// Whether `id` is a rounded float, which may have been shifted and clamped since.
bool is_rounded(const Graph& graph, NodeId id) {
  const auto keeps_steps = [](Op op) { return op == Op::Add || op == Op::Min || op == Op::Max; };
  while (keeps_steps(graph[id].op)) id = graph[id].operands[0];
  return graph[id].op == Op::Round;
}

/// Each node's tolerance, which is that of the narrowest float that its value was computed through.
/// Quantised bytes count as bfloat16, which has as many bits: a near tie may round either way.
std::vector<double> tolerances(const Graph& graph) {
  std::vector<double> tolerance;
  for (const Node& node : graph.nodes) {
    const bool quantises =
        node.op == Op::Cast && size_of(node.dtype) == 1 && is_rounded(graph, node.operands[0]);
    double own = node.operands.empty() ? 0 : tolerance_of(quantises ? DType::BF16 : node.dtype);
    for (const NodeId operand : node.operands) own = std::max(own, tolerance[operand]);
    for (const auto& region : node.regions) {
      for (const double inner : tolerances(*region)) own = std::max(own, inner);
    }
    tolerance.push_back(own);
  }
  return tolerance;
}

using Tensors = std::vector<Tensor>;

Tensors interpret_outputs(const Graph& graph, const NamedTensors& inputs,
                          Floats floats = Floats::Wide) {
  std::vector<NodeId> wanted;
  wanted.reserve(graph.outputs.size());
  for (const Port& output : graph.outputs) wanted.push_back(output.node);
  announce("interpreting");
  return interpret(graph, inputs, wanted, floats);
}

/// One comparison for each output of `graph`. Any further `results` are ignored.
std::vector<Comparison> compare(const Graph& graph, const Executable::Outputs& results,
                                const Tensors& expected) {
  const std::vector<double> tolerance = tolerances(graph);
  std::vector<Comparison> comparisons;
  for (size_t i = 0; i < expected.size(); ++i) {
    const auto& [name, got] = results[i];
    comparisons.push_back(
        {name, got.shape() == expected[i].shape() ? relative_error(got, expected[i]) : INFINITY,
         is_float(got.dtype()) ? tolerance[graph.outputs[i].node] : 0});
  }
  return comparisons;
}

bool differs(const Comparison& comparison) { return comparison.error > comparison.tolerance; }

/// The first launch that stores an output that differs. `comparisons` is indexed by output.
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

/// A cast of NaN or an out-of-range float to an integer has no defined result to compare.
bool casts_floats_to_integers(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    if (std::ranges::any_of(node.regions, [](auto& r) { return casts_floats_to_integers(*r); }))
      return true;
    return node.op == Op::Cast && is_integer(node.dtype) && is_float(graph[node.operands[0]].dtype);
  });
}

Compilation compile_to_run(const Model& model, const CompileOptions& options) {
  if (resolve_target(options.target).family != find_target("native").family)
    refuse("cannot check {}: a check runs the model, and this CPU is x86-64", options.target);
  return {model, options, Compilation::Goal::Artifact};
}

/// A model, compiled once and run on ordinary inputs.
class Checker {
 public:
  Checker(const Model& model, const NamedTensors& inputs, const CompileOptions& options)
      : model_(model),
        inputs_(inputs),
        options_(options),
        plain_(compile_to_run(model, options)),
        executable_(Executable::load(plain_.artifact.bytes())),
        results_(executable_.run_with(BRAZE_RUN_REPEATABLY, inputs)),
        expected_(interpret_outputs(plain_.source, inputs)) {}

  [[nodiscard]] CheckReport report() const {
    CheckReport report{compare(plain_.source, results_, expected_), std::nullopt};
    for (Comparison& output : report.outputs) {
      if (options_.precision == Precision::BFloat16 && output.tolerance > 0)
        output.tolerance = tolerance_of(DType::BF16);
    }
    if (std::ranges::none_of(report.outputs, differs)) return report;

    const Compilation exposed(model_, options_, Compilation::Goal::ExposeEveryTensor);
    report.first_difference = first_difference(
        exposed,
        compare(exposed.graph,
                Executable::load(exposed.artifact.bytes()).run_with(BRAZE_RUN_REPEATABLY, inputs_),
                interpret_outputs(exposed.graph, inputs_)));
    // No exposed tensor differs, so the fault is in a graph rewrite or in the sharing of memory.
    // Name the launch that stores the wrong output.
    if (!report.first_difference)
      report.first_difference = first_difference(plain_, report.outputs);
    return report;
  }

  [[nodiscard]] std::vector<AwkwardReport> awkward_reports() const {
    const auto has_floats = [](const auto& input) { return is_float(input.second.dtype()); };
    // Where data decide sizes, other inputs would give other shapes, or be refused.
    bool reads_sizes = false;
    for_each_node(plain_.source, [&](const Node& node) { reads_sizes |= node.op == Op::SizeOf; });
    if (reads_sizes || std::ranges::none_of(inputs_, has_floats) ||
        casts_floats_to_integers(plain_.source))
      return {};
    return {{"zeros and ties", compare_on_ties()}, {"outliers", compare_on_outliers()}};
  }

 private:
  /// Two values may tie in the model's own float types and not in float64, so an output passes if
  /// it matches the interpreter at either precision.
  [[nodiscard]] std::vector<Comparison> compare_on_ties() const {
    const Graph& graph = plain_.source;
    const NamedTensors inputs = with_ties(graph, inputs_);
    const Executable::Outputs results = executable_.run_with(BRAZE_RUN_REPEATABLY, inputs);
    std::vector<Comparison> wide = compare(graph, results, interpret_outputs(graph, inputs));
    if (std::ranges::none_of(wide, differs)) return wide;
    const std::vector<Comparison> declared =
        compare(graph, results, interpret_outputs(graph, inputs, Floats::Declared));
    for (size_t i = 0; i < wide.size(); ++i)
      wide[i].error = std::min(wide[i].error, declared[i].error);
    return wide;
  }

  /// A result that an outlier changes may be too ill-conditioned to compare, so it is only checked
  /// to be non-finite where the interpreter's is. Every other result must be as accurate as usual.
  [[nodiscard]] std::vector<Comparison> compare_on_outliers() const {
    const NamedTensors inputs = with_outliers(inputs_);
    Executable::Outputs results = executable_.run_with(BRAZE_RUN_REPEATABLY, inputs);
    Tensors expected = interpret_outputs(plain_.source, inputs);
    // Back-to-back products skip fully masked blocks, so they may rightly miss a NaN within one.
    const bool may_skip = std::ranges::any_of(plain_.program.kernels, [](const Kernel& kernel) {
      return find_back_to_back(kernel.stages).has_value();
    });
    for (size_t i = 0; i < expected.size(); ++i) {
      Tensor& got = results[i].second;
      const Tensor want = std::exchange(expected[i], Tensor(expected[i].dtype(), got.shape()));
      for (int64_t j = 0; j < got.size(); ++j) {
        if (want.real(j) == expected_[i].real(j)) {
          copy_element(want, j, expected[i]);
        } else {
          const bool is_lost =
              !may_skip && !std::isfinite(want.real(j)) && std::isfinite(got.real(j));
          got.set_real(j, is_lost ? NAN : 0);
        }
      }
    }
    return compare(plain_.source, results, expected);
  }

  static void copy_element(const Tensor& from, int64_t element, Tensor& to) {
    const int size = size_of(from.dtype());
    std::ranges::copy(from.bytes().subspan(element * size, size),
                      to.bytes().begin() + element * size);
  }

  const Model& model_;
  const NamedTensors& inputs_;
  const CompileOptions& options_;
  Compilation plain_;
  Executable executable_;
  Executable::Outputs results_;
  Tensors expected_;
};

}  // namespace

CheckReport check(const Model& model, const NamedTensors& inputs, const CompileOptions& options) {
  return Checker(model, inputs, options).report();
}

ThoroughReport check_thoroughly(const Model& model, const NamedTensors& inputs,
                                const CompileOptions& options) {
  const Checker checker(model, inputs, options);
  ThoroughReport report{checker.report(), {}};
  if (options.precision == Precision::Exact &&
      std::ranges::none_of(report.ordinary.outputs, differs))
    report.awkward = checker.awkward_reports();
  return report;
}

}  // namespace braze
