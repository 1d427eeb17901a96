#pragma once

// The subcommands. Each prints its result to standard output, or throws Error.

#include <filesystem>
#include <string>
#include <vector>

#include "braze/model.h"

namespace braze {

/// The command line's arguments. One that was not given is empty.
struct Request {
  std::filesystem::path model;
  std::filesystem::path inputs;
  std::filesystem::path output;
  std::vector<std::string> targets;
  bool allow_tf32 = false;
  DimRanges dims;
  /// How long `bench` measures for.
  double seconds = 1;
};

void compile_command(const Request& request);
void run_command(const Request& request);
void check_command(const Request& request);
void bench_command(const Request& request);
void doctor_command(const Request& request);

}  // namespace braze
