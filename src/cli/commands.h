#pragma once

// The subcommands. Each prints its result to standard output, or throws Error.

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "braze/compiler.h"
#include "braze/executable.h"

namespace braze {

/// The parsed command line. An argument that was not given is empty, or has the default below.
struct Request {
  std::filesystem::path model;
  std::filesystem::path inputs;
  std::filesystem::path output;
  std::vector<std::string> targets;
  bool allow_tf32 = false;
  std::optional<Precision> precision;
  DimRanges dims;
  /// The inputs and weights that --grad names.
  std::vector<std::string> variables;
  /// The text of each --const, by the input's name.
  std::map<std::string, std::string> constants;
  std::vector<std::string> outputs;
  std::vector<std::string> overridden;
  /// How long `bench` and `explain` measure for.
  double seconds = 1;
  /// The file that --records names. --no-records gives an empty path.
  std::optional<std::filesystem::path> records;
  std::filesystem::path schedules;
  /// For `tune`, in seconds.
  double budget = 60;
  double time_limit = 60;
  /// The records that `merge` reads.
  std::vector<std::filesystem::path> sources;
  /// The command that runs this program again, for the tuner's workers.
  std::vector<std::string> own_command;
};

/// Judges by the file's first bytes, or by a ".so" extension, so that a damaged artifact is refused
/// as an artifact and not as a bad model.
bool is_artifact(const std::filesystem::path& file);
Executable load_artifact(const Request& request);
Model load_model(const Request& request);
NamedTensors given_inputs(const Executable& executable, const Request& request);
NamedTensors given_or_sample_inputs(const Model& model, const Request& request);
CompileOptions compile_options(const Request& request);
/// Throws Error if writing the output would overwrite the model, the records or the schedules.
void protect_sources(const Request& request);
/// As "1 kernel" or "2 kernels".
std::string count_of(size_t count, std::string_view noun);
/// Prints a line such as "input x: float32[3, 37]" for each input.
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
