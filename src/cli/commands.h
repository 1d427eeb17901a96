#pragma once

// The subcommands. Each prints its result to standard output, or throws Error.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "braze/compiler.h"

namespace braze {

/// The command line's arguments. One that was not given is empty.
struct Request {
  std::filesystem::path model;
  std::filesystem::path inputs;
  std::filesystem::path output;
  std::vector<std::string> targets;
  bool allow_tf32 = false;
  DimRanges dims;
  /// What --grad names.
  std::vector<std::string> variables;
  /// How long `bench` measures for.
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

Model load_model(const Request& request);
CompileOptions compile_options(const Request& request);
/// Throws if the output is the model, or its records or schedules.
void protect_sources(const Request& request);
/// Spells out the control characters that would make a terminal hide or move part of `text`.
std::string visible(std::string_view text);

void compile_command(const Request& request);
void run_command(const Request& request);
void check_command(const Request& request);
void bench_command(const Request& request);
void doctor_command(const Request& request);
void tune_command(const Request& request);
void merge_command(const Request& request);
void schedule_command(const Request& request);

}  // namespace braze
