#pragma once

// The subcommands. Each prints its result to standard output, or throws Error.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "braze/compiler.h"
#include "braze/executable.h"

namespace braze {

/// The command line's arguments. One that was not given is empty.
struct Request {
  std::filesystem::path model;
  std::filesystem::path inputs;
  std::filesystem::path output;
  std::vector<std::string> targets;
  bool allow_tf32 = false;
  std::optional<Precision> precision;
  DimRanges dims;
  /// What --grad names.
  std::vector<std::string> variables;
  /// How long `bench` and `explain` measure for.
  double seconds = 1;
  /// Empty, and not absent, for --no-records.
  std::optional<std::filesystem::path> records;
  std::filesystem::path schedules;
  /// For `tune`, in seconds.
  double budget = 60;
  double time_limit = 60;
  /// The records that `merge` reads.
  std::vector<std::filesystem::path> sources;
  /// What runs this program again.
  std::vector<std::string> own_command;
};

/// The extension counts too, so that a damaged artifact is refused as one and not as a bad model.
bool is_artifact(const std::filesystem::path& file);
Executable load_artifact(const Request& request);
Model load_model(const Request& request);
NamedTensors given_inputs(const Executable& executable, const Request& request);
NamedTensors given_or_sample_inputs(const Model& model, const Request& request);
CompileOptions compile_options(const Request& request);
/// Throws if the output is the model, or its records or schedules.
void protect_sources(const Request& request);
/// As "1 kernel" or "2 kernels".
std::string count_of(size_t count, std::string_view noun);
/// A line such as "input x: float32[3, 37]" for each.
void print_inputs(const NamedTensors& inputs);

void compile_command(const Request& request);
void run_command(const Request& request);
void check_command(const Request& request);
void bench_command(const Request& request);
void explain_command(const Request& request);
void doctor_command(const Request& request);
void tune_command(const Request& request);
void merge_command(const Request& request);
void schedule_command(const Request& request);

}  // namespace braze
