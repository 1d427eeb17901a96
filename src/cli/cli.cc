#include "cli/cli.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cstdio>
#include <new>
#include <string_view>

#include "cli/commands.h"
#include "support/visible.h"
#include "tuning/workers/worker.h"

namespace braze {
namespace {

enum ExitStatus { kSuccess, kRefusal, kUsage };

/// Includes the carriage return that a script saved on Windows leaves on a line's last argument.
constexpr std::string_view kSpace = " \t\r\n";

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

/// No target's name holds white space.
std::string without_space(std::string targets) {
  std::erase_if(targets, [](char c) { return kSpace.find(c) != std::string_view::npos; });
  return targets;
}

/// Reads NAME=SIZE or NAME=MIN:MAX, where either end may be left out. A name may hold anything.
void add_dim(DimRanges& dims, const std::string& text) {
  auto mistake = [&](std::string_view expected) {
    return CLI::ValidationError("--dim", fmt::format("expected {}, got '{}'", expected, text));
  };
  auto parse_size = [&](std::string_view digits) {
    int64_t size = -1;
    auto [end, error] = std::from_chars(digits.begin(), digits.end(), size);
    if (end != digits.end() || size < 0) throw mistake("sizes that are whole numbers");
    return size;
  };

  const size_t equals = text.rfind('=');
  if (equals == 0 || equals == std::string::npos) throw mistake("NAME=SIZE or NAME=MIN:MAX");
  const std::string_view sizes = trimmed(std::string_view(text).substr(equals + 1));
  DimRange range;
  if (const size_t colon = sizes.find(':'); colon == std::string_view::npos) {
    range.min = range.max = parse_size(sizes);
  } else {
    if (colon > 0) range.min = parse_size(trimmed(sizes.substr(0, colon)));
    if (colon + 1 < sizes.size()) range.max = parse_size(trimmed(sizes.substr(colon + 1)));
  }
  if (range.min > range.max) throw mistake("MIN to be at most MAX");
  if (!dims.emplace(text.substr(0, equals), range).second) throw mistake("each name once");
}

void add_constant(Request& request, const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == 0 || equals == std::string::npos ||
      !request.constants
           .emplace(text.substr(0, equals), trimmed(std::string_view(text).substr(equals + 1)))
           .second) {
    throw CLI::ValidationError(
        "--const", fmt::format("expected NAME=VALUE, with each name once, got '{}'", text));
  }
}

/// Adds an option that takes a duration, such as 90, 90s, 5m or 1.5h.
void add_duration(CLI::App& command, const std::string& name, double& seconds, const char* help) {
  const std::map<std::string, double> units = {
      {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}};
  command.add_option(name, seconds, help)
      ->transform(CLI::AsNumberWithUnit(units).description(""))
      ->check(CLI::Range(1e-3, 1e7).description(""))
      ->type_name("TIME")
      ->default_str(fmt::format("{}s", seconds));
}

CLI::Option* add_records(CLI::App& command, Request& request) {
  return command
      .add_option_function<std::string>(
          "--records", [&request](const std::string& file) { request.records = file; },
          "The file of tuning records, in place of your own")
      ->type_name("FILE");
}

void add_model_options(CLI::App& command, Request& request, const std::string& model_help) {
  command.add_option("model", request.model, model_help)->required()->type_name("FILE");
  command
      .add_option(
          "--target", request.targets,
          "native (the default), x86-64-v2, x86-64-v3, x86-64-v4, aarch64, cuda, or such as "
          "x86-64-v4+avx512vnni or cuda:sm_90; may be repeated")
      ->type_name("TARGET")
      ->transform(without_space)
      ->allow_extra_args(false);
  command
      .add_option_function<std::string>(
          "--precision",
          [&request](const std::string& name) { request.precision = parse_precision(name); },
          "exact (the default) rounds each operator as written; fast need not; bfloat16 may also "
          "round the operands of products")
      ->check(CLI::IsMember({"exact", "fast", "bfloat16"}).description(""))
      ->type_name("NAME");
  command.add_flag("--tf32", request.allow_tf32, "On CUDA, let float32 matrix products use TF32");
  command
      .add_option_function<std::vector<std::string>>(
          "--dim",
          [&request](const std::vector<std::string>& dims) {
            for (const std::string& dim : dims) add_dim(request.dims, dim);
          },
          "Pin a dimension (batch=8) or bound it (seq=1:512); may be repeated")
      ->type_name("NAME=SIZES")
      ->allow_extra_args(false);
  command
      .add_option_function<std::vector<std::string>>(
          "--const",
          [&request](const std::vector<std::string>& constants) {
            for (const std::string& constant : constants) add_constant(request, constant);
          },
          "Fix an input as a number, true, false, a list such as [1,2], or an .npy file; may be "
          "repeated")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  const auto add_names = [&](const char* option, std::vector<std::string>& names,
                             const char* help) {
    command.add_option(option, names, help)
        ->type_name("NAME,...")
        ->delimiter(',')
        ->allow_extra_args(false);
  };
  add_names("--grad", request.variables,
            "Add an output NAME.grad for each of these inputs and weights");
  add_names("--outputs", request.outputs, "Compute these tensors in place of the model's outputs");
  add_names("--override", request.overridden,
            "Give these inputs at each run, in place of their defaults");
  CLI::Option* records = add_records(command, request);
  if (command.get_name() == "tune") return;
  command
      .add_flag_callback(
          "--no-records", [&request] { request.records = ""; }, "Ignore all tuning")
      ->excludes(records);
  command.add_option("--schedules", request.schedules, "What `schedule` wrote, after any edits")
      ->type_name("FILE");
}

/// Registers the subcommands. Parsing then fills `request` and runs the chosen command on it.
void add_commands(CLI::App& app, Request& request) {
  auto add = [&](const char* name, void (*command)(const Request&), const char* help) -> CLI::App& {
    return *app.add_subcommand(name, help)->callback([&request, command] { command(request); });
  };
  auto add_inputs = [&](CLI::App& command, const char* help) {
    return command.add_option("--inputs", request.inputs, help)->type_name("FILE");
  };
  auto add_seconds = [&](CLI::App& command) {
    command.add_option("--seconds", request.seconds, "How long to measure for")
        ->check(CLI::Range(0.0, 3600.0))
        ->capture_default_str();
  };
  auto add_output = [&](CLI::App& command, const char* help) {
    return command.add_option("-o,--output", request.output, help)->type_name("FILE");
  };

  CLI::App& compile = add("compile", compile_command, "Compile a model into an artifact");
  add_model_options(compile, request, "An ONNX, Paddle, .pt2 or .braze file");
  add_output(compile, "The artifact to write")->required();

  CLI::App& run = add("run", run_command, "Run a model on the arrays of an .npz file");
  add_model_options(run, request, "An artifact, or an ONNX, Paddle, .pt2 or .braze file");
  add_inputs(run, "An .npz of arrays named after the inputs, or the only input's .npy");
  add_output(run, "The .npz file to write, or an .npy file for the only output")->required();

  CLI::App& check =
      add("check", check_command, "Compare a model with the interpreter, or verify an artifact");
  add_model_options(check, request, "An ONNX, Paddle or .braze file, or an artifact");
  add_inputs(check, "Arrays to use instead of random ones");

  CLI::App& bench = add("bench", bench_command, "Time a model");
  add_model_options(
      bench, request,
      "An ONNX, Paddle or .braze file; with --inputs, also an artifact or a .pt2 file");
  add_inputs(bench, "Arrays to use instead of random ones");
  add_seconds(bench);
  bench.add_option("--trace", request.output, "Write each launch's times as JSON, for Perfetto")
      ->type_name("FILE");

  CLI::App& explain = add("explain", explain_command, "Show each kernel, and why it is one");
  add_model_options(explain, request, "An ONNX, Paddle or .braze file");
  add_inputs(explain, "Arrays to time the kernels on");
  add_seconds(explain);
  explain.add_option("--html", request.output, "Write a self-contained page instead of text")
      ->type_name("FILE");

  add("doctor", doctor_command, "Compile and run a tiny model on each usable target");

  CLI::App& tune = add("tune", tune_command, "Search for faster schedules, and record them");
  add_model_options(tune, request, "An ONNX, Paddle or .braze file");
  add_inputs(tune, "Arrays of the shapes to tune for, in place of a spread over each --dim");
  add_duration(tune, "--budget", request.budget, "How long to search for");
  add_duration(tune, "--time-limit", request.time_limit, "How long one candidate may take");
  add_output(tune, "An artifact to compile afterwards");

  CLI::App& merge = add("merge", merge_command, "Add other files' tuning records to yours");
  merge.add_option("files", request.sources, "The records to read")->required()->type_name("FILE");
  add_records(merge, request);

  CLI::App& schedule = add("schedule", schedule_command, "Print each kernel's schedule, to edit");
  add_model_options(schedule, request, "An ONNX, Paddle or .braze file");
  add_output(schedule, "The file to write, in place of printing");

  add(tuning::kWorkerCommand, [](const Request&) { tuning::serve(); }, "").group("");
}

/// Prints `message`, after the model's path unless it already starts with a file of the request.
void print_refusal(const Request& request, std::string_view message) {
  const std::string cause = visible(message);
  auto names = [&](const std::filesystem::path& file) {
    return !file.empty() && cause.starts_with(visible(file.native()) + ": ");
  };
  std::fflush(stdout);
  if (request.model.empty() || names(request.model) || names(request.inputs) ||
      names(request.output) || names(request.schedules)) {
    fmt::print(stderr, "braze: {}\n", cause);
  } else {
    fmt::print(stderr, "braze: {}: {}\n", visible(request.model.native()), cause);
  }
}

}  // namespace

int run_cli(int argc, char** argv, std::vector<std::string> own_command) {
  Request request;
  request.own_command = std::move(own_command);
  CLI::App app("Compiles tensor programs into fused kernels, ahead of time.", "braze");
  app.set_version_flag("--version", "braze " BRAZE_VERSION);
  app.require_subcommand(0, 1);
  app.failure_message([](const CLI::App* /*app*/, const CLI::Error& error) {
    return visible(error.what()) + "\nRun with --help for more information.\n";
  });
  add_commands(app, request);

  try {
    app.parse(argc, argv);
    // CLI11's own check would also report a misspelt command as a missing one, without naming it.
    if (app.get_subcommands().empty()) throw CLI::RequiredError::Subcommand(1);
    return kSuccess;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kSuccess : kUsage;
  } catch (const std::bad_alloc&) {
    print_refusal(request, "out of memory");
  } catch (const std::exception& error) {
    print_refusal(request, error.what());
  }
  return kRefusal;
}

}  // namespace braze
