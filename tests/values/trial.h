#pragma once

// One comparison of the compiler with the interpreter, with all that it takes to repeat it.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "values/reference.h"

namespace braze::test {

struct Trial {
  Graph graph;
  std::vector<NamedTensors> runs;
  std::string target = targets()[0];
  /// The seed for each kernel's random knobs. Without one, the default schedules are used.
  std::optional<uint64_t> knobs = std::nullopt;
  int threads = 1;
};

/// Empty for a trial that passes. Otherwise the kind of failure, a colon, and the details.
using Verdict = std::string;

/// Loads and sets up the libraries, so that no child process has to.
void warm_up();

/// Compiles the graph by way of its text, runs it under guards, and expects the interpreter's
/// results exactly. It does so in a child process, so a crash or a hang is a verdict too.
Verdict examine(const Trial& trial);

/// Compiles with the trial's random knobs. Returns nothing if it has none, or if the compiler
/// refuses them, and `examine` then uses the default schedules.
std::optional<Artifact> compile_with_knobs(const Model& model, const Trial& trial);

/// The sizes that `inputs` give to the graph's symbols.
Sizes sizes_of(const Graph& graph, const NamedTensors& inputs);

/// Writes the graph, the first run's inputs and the schedules to files whose names start with
/// `stem`. Returns them as text, with the command that replays them.
std::string save_for_replay(const Trial& trial, const std::filesystem::path& stem);

}  // namespace braze::test
