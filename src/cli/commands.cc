#include "cli/commands.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>

#include "braze/compiler.h"
#include "braze/executable.h"
#include "cli/constant_text.h"
#include "cli/input_file.h"
#include "cli/npy.h"
#include "cli/npz.h"
#include "cli/print.h"
#include "cli/progress_line.h"
#include "cli/sample_inputs.h"
#include "driver/cached_compile.h"
#include "driver/check.h"
#include "driver/compilation.h"
#include "driver/files.h"
#include "frontend/builder/builder.h"
#include "frontend/importers/formats.h"
#include "frontend/importers/source_files.h"
#include "frontend/importers/within.h"
#include "ir/diagnostics.h"
#include "lowering/schedule_file.h"
#include "records/records.h"
#include "runtime/artifact/artifact_bytes.h"
#include "runtime/artifact/format.h"
#include "runtime/container.h"
#include "tuning/clock.h"
#include "tuning/report.h"

namespace braze {
namespace {

using tuning::Clock;
using tuning::format_time;
using tuning::seconds_since;

/// Prints a line such as "input x: float32[3, 37]" for each tensor.
void print_types(std::string_view role, const auto& tensors) {
  for (const auto& [name, tensor] : tensors) {
    print_line("{} {}: {}[{}]", role, name, name_of(tensor.dtype()),
               fmt::join(tensor.shape(), ", "));
  }
}

std::string read_schedules(const std::filesystem::path& file) {
  return within(file.native(), [&] {
    std::string text = read_file(file);
    // Parse the text now, so that a mistake is reported with the file's name.
    std::ignore = ScheduleFile(text);
    return text;
  });
}

SavedModel saved_model(const Request& request) {
  if (is_artifact(request.model))
    refuse("expected an ONNX or Paddle file, got a compiled artifact");
  return SavedModel(request.model);
}

ImportOptions import_options(const Request& request) {
  ImportOptions options{request.dims, request.variables, {}, request.outputs, request.overridden};
  for (const auto& constant : request.constants) {
    options.constants[constant.first] =
        within("--const " + constant.first, [&] { return constant_from_text(constant.second); });
  }
  return options;
}

Executable compile_and_load(const Request& request) {
  return with_progress([&] {
    return compile_and_load(saved_model(request), import_options(request), compile_options(request))
        .executable;
  });
}

/// The instruction sets that `targets` stand for, such as "x86-64-v3 (AVX2)".
std::string instruction_sets(const std::string& targets) {
  static const std::map<std::string, std::string> kCommonNames = {{"x86-64-v2", "SSE4.2"},
                                                                  {"x86-64-v3", "AVX2"},
                                                                  {"x86-64-v4", "AVX-512"},
                                                                  {"aarch64", "NEON"}};
  std::vector<std::string> names;
  for (const std::string& name : targets_in(targets)) {
    const Target target = resolve_target(name);
    const std::string level = target.name.substr(0, target.name.find('+'));
    const auto common = kCommonNames.find(level);
    names.push_back(common == kCommonNames.end()
                        ? level
                        : fmt::format("{} ({}{}{})", level, common->second,
                                      target.extensions.empty() ? "" : ",", target.extensions));
  }
  return fmt::to_string(fmt::join(names, " and "));
}

/// `ports` are the inputs of a graph or of an executable.
std::vector<std::string> names_of(const auto& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const auto& port : ports) names.emplace_back(port.name);
  return names;
}

void refuse_compile_options(const Request& request) {
  if (!request.targets.empty() || !request.dims.empty() || request.allow_tf32) {
    refuse("already compiled, so --target, --tf32 and --dim do not apply");
  }
  if (request.precision) refuse("already compiled, so --precision does not apply");
  if (!request.variables.empty()) refuse("already compiled, so --grad does not apply");
  if (request.records || !request.schedules.empty())
    refuse("already compiled, so records and schedules do not apply");
}

/// Checks an artifact's format and hashes. No code is loaded, so this works for any target, and is
/// safe for an untrusted file.
void verify_artifact(const Request& request) {
  refuse_compile_options(request);
  if (!request.inputs.empty())
    refuse("an artifact holds no model to interpret, so --inputs does not apply");
  const auto file = runtime::ArtifactBytes::read(request.model.c_str());
  const auto [version, targets] = runtime::parse_artifact(file.bytes());
  print_line("{}: format {}, {}, {}", request.model.native(), version,
             count_of(targets.size(), "target"),
             version >= 3 ? "code and weights ok"
                          : "code ok; the weights of this format have no hash to check");
}

/// Returns whether all the outputs are within their tolerances.
bool print_comparisons(const std::vector<Comparison>& outputs, const std::string& prefix) {
  bool agrees = true;
  for (const auto& [name, error, tolerance] : outputs) {
    const bool within = error <= tolerance;
    print_line("{}output {}: error {:.1e}, tolerance {:.1e}, {}", prefix, name, error, tolerance,
               within ? "ok" : "DIFFERS");
    agrees &= within;
  }
  return agrees;
}

}  // namespace

std::string count_of(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool is_artifact(const std::filesystem::path& file) {
  if (file.extension() == ".so") return true;
  std::error_code ignored;
  if (!is_regular_file(file, ignored)) return false;
  std::string magic(8, '\0');
  std::ifstream(file, std::ios::binary).read(magic.data(), std::ssize(magic));
  return magic.starts_with("\177ELF") || std::ranges::equal(magic, container::kMagic);
}

Executable load_artifact(const Request& request) {
  refuse_compile_options(request);
  return Executable::load(request.model);
}

NamedTensors given_or_sample_inputs(const Model& model, const Request& request) {
  if (request.inputs.empty()) return sample_inputs(model);
  return InputFile(request.inputs).arrays_for(names_of(Builder::of(model).graph().inputs));
}

NamedTensors given_inputs(const Executable& executable, const Request& request) {
  return InputFile(request.inputs).arrays_for(names_of(executable.inputs()));
}

void print_inputs(const NamedTensors& inputs) { print_types("input", inputs); }

Model load_model(const Request& request) {
  return saved_model(request).import(import_options(request));
}

CompileOptions compile_options(const Request& request) {
  CompileOptions options{.allow_tf32 = request.allow_tf32, .records = request.records};
  if (!request.targets.empty()) options.target = fmt::to_string(fmt::join(request.targets, ","));
  if (request.precision) options.precision = *request.precision;
  if (!request.schedules.empty()) options.schedules = read_schedules(request.schedules);
  return options;
}

void protect_sources(const Request& request) {
  const auto protect = [&](const std::filesystem::path& file, std::string_view what) {
    std::error_code ignored;
    // Compare the paths too, since the records file may not exist yet.
    const auto resolved = [&](const auto& path) {
      return weakly_canonical(absolute(path), ignored);
    };
    if (file.empty() || request.output.empty()) return;
    if (equivalent(file, request.output, ignored) || resolved(file) == resolved(request.output))
      refuse("the output would replace the {}", what);
  };
  protect(request.model, "model");
  protect(Records::locate(request.records), "tuning records");
  protect(request.schedules, "schedules");
}

void compile_command(const Request& request) {
  const auto start = Clock::now();
  protect_sources(request);
  const CompileOptions options = compile_options(request);
  const auto [op_count, kernels] = with_progress([&] {
    return compile_and_save(saved_model(request), import_options(request), options, request.output);
  });
  print_line("{}: {} in {}, compiled in {} for {}", request.output.native(),
             count_of(op_count, "op"), count_of(kernels.size(), "kernel"),
             format_time(seconds_since(start)), instruction_sets(options.target));
}

void run_command(const Request& request) {
  protect_sources(request);
  // Read the inputs first, so that a bad file is reported before a long compile.
  const InputFile file = request.inputs.empty() ? InputFile() : InputFile(request.inputs);
  const Executable executable =
      is_artifact(request.model) ? load_artifact(request) : compile_and_load(request);
  if (request.inputs.empty() && !executable.inputs().empty()) {
    refuse("has {}: give --inputs", count_of(executable.inputs().size(), "input"));
  }
  const bool is_npy = request.output.extension() == ".npy";
  if (is_npy && executable.outputs().size() != 1) {
    refuse("{}: an .npy file holds one array, but the model has {} outputs: use an .npz file",
           request.output.native(), executable.outputs().size());
  }
  const Executable::Outputs outputs =
      executable.run(file.arrays_for(names_of(executable.inputs())));
  if (is_npy) {
    const std::string bytes = encode_npy(outputs.front().second);
    write_file_atomically(request.output, std::as_bytes(std::span(bytes)));
  } else {
    write_npz(request.output, outputs);
  }
  print_types("output", outputs);
}

void check_command(const Request& request) {
  if (is_artifact(request.model)) return verify_artifact(request);
  const Model model = load_model(request);
  const NamedTensors inputs = given_or_sample_inputs(model, request);
  const CompileOptions options = compile_options(request);
  const auto [report, awkward] = with_progress([&] {
    return request.inputs.empty() ? check_thoroughly(model, inputs, options)
                                  : ThoroughReport{check(model, inputs, options), {}};
  });

  print_inputs(inputs);
  bool agrees = print_comparisons(report.outputs, "");
  for (const auto& [kind, outputs] : awkward)
    agrees &= print_comparisons(outputs, "with " + kind + ", ");
  if (report.first_difference) {
    const auto& [kernel, result] = *report.first_difference;
    refuse("kernel {} is the first to differ from the interpreter, by {:.1e} at {}; it computes {}",
           kernel.name, result.error, result.name, fmt::join(kernel.nodes, ", "));
  }
  if (!agrees) refuse("the outputs differ from the interpreter's");
}

}  // namespace braze
