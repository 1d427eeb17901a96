#include "braze/compiler.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <filesystem>
#include <string>
#include <utility>

#include "arrays.h"
#include "bindings.h"
#include "codegen/cuda/nvrtc.h"
#include "driver/cached_compile.h"
#include "driver/compilation.h"
#include "explain/instructions.h"
#include "explain/program_json.h"
#include "explain/task_times.h"
#include "frontend/autodiff/gradient_outputs.h"
#include "frontend/importers/formats.h"
#include "frontend/importers/onnx/operators.h"
#include "frontend/importers/paddle/operators.h"
#include "names.h"
#include "signals.h"
#include "target/target.h"

namespace braze::python {
namespace {

DimRanges ranges_of(const nb::dict& bounds) {
  DimRanges ranges;
  for (const auto [key, ends] : bounds) {
    const auto [min, max] = nb::cast<std::pair<int64_t, int64_t>>(ends);
    ranges[text_of(nb::cast<nb::bytes>(key))] = {.min = min, .max = max};
  }
  return ranges;
}

using Names = std::vector<nb::bytes>;

NamedTensors copies_of(const HostTensors& inputs) {
  NamedTensors tensors;
  for (const braze_tensor& input : inputs.tensors()) tensors.emplace(input.name, copy_of(input));
  return tensors;
}

using Shapes = std::vector<std::pair<nb::bytes, std::vector<std::pair<int64_t, nb::bytes>>>>;

ImportOptions import_options_of(const nb::dict& bounds, const Names& variables,
                                nb::handle constants, const Names& outputs, const Names& overridden,
                                const Shapes& shapes) {
  ImportOptions options{ranges_of(bounds), texts_of(variables), copies_of(HostTensors(constants)),
                        texts_of(outputs), texts_of(overridden)};
  for (const auto& [input, given] : shapes) {
    std::vector<InputAxis>& axes = options.shapes[text_of(input)];
    for (const auto& [size, name] : given) axes.push_back({size, text_of(name)});
  }
  return options;
}

/// The entry whose presence says that `what` has been done to `model`.
CacheEntry marker(const Model& model, const CompileOptions& options, const std::string& what) {
  CompileOptions untuned = options;
  untuned.records = "";
  return CacheEntry(CacheKey().add(what).add(model).add(untuned));
}

CompileOptions options_of(const std::string& target, bool allow_tf32,
                          const std::optional<nb::bytes>& records, const nb::bytes& schedules,
                          const std::string& precision) {
  CompileOptions options{.target = target,
                         .allow_tf32 = allow_tf32,
                         .schedules = text_of(schedules),
                         .precision = parse_precision(precision)};
  if (records) options.records = text_of(*records);
  return options;
}

/// The model's kernels before any schedule, as JSON, and the bytes of each constant by its tensor.
nb::tuple unscheduled(const Model& model, const std::string& target) {
  const Program program =
      Compilation(model, {.target = target, .records = ""}, Compilation::Goal::Kernels).program;
  nb::dict constants;
  for (size_t id = 0; id < program.tensors.size(); ++id) {
    const auto bytes = program.tensors[id].constant.bytes();
    if (!bytes.empty()) constants[nb::int_(id)] = nb::bytes(bytes.data(), bytes.size());
  }
  return nb::make_tuple(program_text(program), constants);
}

/// Each launch's kernel, and its instructions for inputs of these shapes.
std::vector<std::pair<std::string, double>> count_instructions(const Model& model,
                                                               const std::string& target,
                                                               const tuning::InputShapes& shapes) {
  const Compilation compilation(model, {.target = target, .records = ""},
                                Compilation::Goal::Schedules);
  const Program& program = compilation.program;
  const auto counts = explain::count_instructions(compilation, find_target(target),
                                                  tuning::sizes_from(compilation.graph, shapes));
  std::vector<std::pair<std::string, double>> launches;
  launches.reserve(counts.size());
  for (const Launch& launch : program.launches)
    launches.emplace_back(program.kernels[launch.kernel].name, counts[launches.size()].all);
  return launches;
}

/// The seconds outside launches, and a tuple with the fields of each TimedLaunch.
nb::tuple time_tasks(const nb::bytes& artifact, nb::handle inputs, int threads) {
  const std::span bytes(static_cast<const std::byte*>(artifact.data()), artifact.size());
  const explain::TaskTimes times =
      explain::time_tasks(Executable::load(bytes), copies_of(HostTensors(inputs)), threads);
  nb::list launches;
  for (const auto& [number, after, first_free, shares, seconds] : times.launches)
    launches.append(nb::make_tuple(number, after, first_free, shares, seconds));
  return nb::make_tuple(times.host_seconds, launches);
}

nb::tuple describe(const KernelSummary& kernel) {
  nb::list nodes;
  for (const std::string& node : kernel.nodes) nodes.append(name_from_text(node));
  return nb::make_tuple(kernel.name, nb::tuple(nodes));
}

nb::tuple describe(const Comparison& comparison) {
  return nb::make_tuple(name_from_text(comparison.name), comparison.error, comparison.tolerance);
}

template <typename T>
nb::list describe(const std::vector<T>& items) {
  nb::list result;
  for (const T& item : items) result.append(describe(item));
  return result;
}

nb::tuple check_for(const Model& model, nb::handle mapping, const CompileOptions& options) {
  const NamedTensors inputs = copies_of(HostTensors(mapping));
  const CheckReport report = [&] {
    const Interruptible scope;
    return check(model, inputs, options);
  }();
  nb::object difference = nb::none();
  if (const auto& first = report.first_difference) {
    difference = nb::make_tuple(describe(first->first), describe(first->second));
  }
  return nb::make_tuple(describe(report.outputs), difference);
}

/// Each family's title, with the names of its operators.
nb::list operator_table(const auto& known) {
  nb::list families;
  for (const auto& family : known) {
    std::vector<std::string> names;
    for (const auto& op : family.operators()) names.emplace_back(op.name);
    families.append(nb::make_tuple(std::string(family.title), names));
  }
  return families;
}

}  // namespace

void bind_compiler(nb::module_& module) {
  nb::class_<CompileOptions>(module, "CompileOptions")
      .def(nb::new_(&options_of), nb::arg("target"), nb::arg("allow_tf32"),
           nb::arg("records").none(), nb::arg("schedules"), nb::arg("precision"));

  nb::class_<ImportOptions>(module, "ImportOptions").def(nb::new_(&import_options_of));

  nb::class_<Model>(module, "Model")
      .def(nb::init<>())
      .def("add_gradient_outputs",
           [](const Model& model, const Names& variables) {
             const InterruptionScope scope(check_signals);
             add_gradient_outputs(Builder::of(model), texts_of(variables));
           })
      .def("compile", nb::overload_cast<const Model&, const CompileOptions&>(compile_and_load),
           nb::call_guard<Interruptible>())
      .def("is_marked",
           [](const Model& model, const CompileOptions& options, const std::string& what) {
             return CacheEntry::is_enabled() &&
                    marker(model, options, what).find([](auto&) {}).has_value();
           })
      .def("mark",
           [](const Model& model, const CompileOptions& options, const std::string& what) {
             if (CacheEntry::is_enabled()) marker(model, options, what).store({}, {});
           })
      .def("schedules",
           [](const Model& model, const CompileOptions& options) {
             const InterruptionScope scope(check_signals);
             return name_from_text(schedules_of(model, options));
           })
      .def("unscheduled", unscheduled)
      .def("count_instructions", count_instructions)
      .def("check", check_for);

  module.def("can_run_cuda", [] {
    try {
      return local_cuda_architecture() > 0;
    } catch (const Error&) {
      return false;
    }
  });
  module.def("time_tasks", time_tasks);
  module.def("onnx_operators", [] { return operator_table(onnx::families()); });
  module.def("paddle_operators", [] { return operator_table(paddle::families()); });

  nb::class_<LoadedModel>(module, "LoadedModel")
      .def_prop_ro("op_count", [](const LoadedModel& self) { return self.summary.op_count; })
      .def_prop_ro("kernels",
                   [](const LoadedModel& self) { return describe(self.summary.kernels); });
}

}  // namespace braze::python
