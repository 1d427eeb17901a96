#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <ranges>
#include <set>

#include "frontend/autodiff/gradient_outputs.h"
#include "frontend/importers/formats.h"
#include "frontend/importers/inputs.h"
#include "frontend/importers/paddle/parameters.h"
#include "frontend/importers/paddle/scope.h"
#include "frontend/importers/source_files.h"
#include "frontend/importers/within.h"

namespace braze::paddle {
namespace {

namespace fs = std::filesystem;

NamedTensors read_parameters(const Program& program, ModelFiles& files, const fs::path& file) {
  // With no saved parameters Paddle writes no file, so any file there is another model's.
  if (std::ranges::none_of(program.parameters, &Endpoint::is_saved)) return {};
  return within(file.string(), [&] {
    return parse_parameters(text_in(files.read_all(files.open_beside(file.filename()))),
                            program.parameters, true);
  });
}

void define_inputs(const Program& program, const ImportOptions& options, Scope& scope) {
  if (!options.overridden.empty()) refuse("no input of a Paddle program has a default to override");
  Inputs inputs(scope.builder(), options);
  for (const Endpoint& input : program.inputs) {
    within(fmt::format("input '{}'", input.name), [&] {
      std::vector<InputAxis> axes;
      axes.reserve(input.type.shape.size());
      for (const int64_t size : input.type.shape) axes.push_back({size});
      scope.define(input.id, inputs.add(input.name, dtype_of(input.type), axes));
    });
  }
  inputs.check_options_are_used();
}

void define_parameters(const Program& program, const NamedTensors& tensors,
                       const std::vector<std::string>& variables, Scope& scope) {
  Builder& builder = scope.builder();
  const std::set<std::string_view> varying(variables.begin(), variables.end());
  std::map<std::string, Value> values;
  for (const auto& [name, tensor] : tensors) {
    const Shape shape(tensor.shape().begin(), tensor.shape().end());
    const bool varies = varying.contains(name);
    values.emplace(name,
                   varies ? builder.input(name, tensor.dtype(), shape) : builder.constant(tensor));
  }
  for (const Endpoint& parameter : program.parameters) {
    if (parameter.is_saved) scope.define(parameter.id, values.at(parameter.name));
  }
}

void check_keeps_no_state(const Program& program, const Scope& scope) {
  for (const Scope::Update& update : scope.updates()) {
    const auto parameter = std::ranges::find(program.parameters, update.target, &Endpoint::id);
    if (parameter != program.parameters.end()) {
      refuse(
          "the program overwrites its parameter '{}', but an artifact keeps no state between runs",
          parameter->name);
    }
  }
}

std::vector<Endpoint> chosen_outputs(const Program& program,
                                     const std::vector<std::string>& names) {
  std::vector<Endpoint> chosen;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(program.outputs, name, &Endpoint::name);
    if (found == program.outputs.end()) {
      refuse("there is no output '{}': the program has '{}'", name,
             fmt::join(program.outputs | std::views::transform(&Endpoint::name), "', '"));
    }
    chosen.push_back(*found);
  }
  return names.empty() ? program.outputs : chosen;
}

Model import_program(const Program& program, const std::function<NamedTensors()>& read_weights,
                     const ImportOptions& options) {
  Scope::check_supported(program.operations);
  if (program.outputs.empty()) refuse("the program has no outputs");

  Model model;
  Builder& builder = Builder::of(model);
  Scope scope(builder);
  define_inputs(program, options, scope);
  const NamedTensors weights = read_weights();
  define_parameters(program, weights, options.variables, scope);
  for (const Operation& operation : program.operations) scope.build(operation);
  check_keeps_no_state(program, scope);
  for (const Endpoint& output : chosen_outputs(program, options.outputs)) {
    within(fmt::format("output '{}'", output.name),
           [&] { builder.output(output.name, scope.tensor(output.id)); });
  }
  const auto names = std::views::keys(weights);
  add_gradient_outputs(builder, options.variables, {names.begin(), names.end()});
  return model;
}

}  // namespace

fs::path parameters_beside(const fs::path& file) {
  if (file.extension() == ".pdmodel") {
    refuse(
        "this is Paddle's older format: load it with Paddle 3 and save it with paddle.jit.save, "
        "which writes a .json program");
  }
  fs::path parameters = fs::path(file).replace_extension(".pdiparams");
  if (file == parameters) {
    refuse("this holds only parameters: give the program beside it, {}",
           fs::path(file).replace_extension(".json").filename().string());
  }
  return parameters;
}

Model load(std::string_view program, ModelFiles& files, const fs::path& parameters,
           const ImportOptions& options) {
  const Program parsed = parse_program(program);
  return import_program(
      parsed, [&] { return read_parameters(parsed, files, parameters); }, options);
}

Model parse(std::string_view program, std::string_view parameters, const ImportOptions& options) {
  const Program parsed = parse_program(program);
  return import_program(
      parsed, [&] { return parse_parameters(parameters, parsed.parameters); }, options);
}

}  // namespace braze::paddle
