#pragma once

// Timing a model's runs, and the launches within them.

#include <cstdint>
#include <vector>

#include "braze/executable.h"
#include "explain/explanation.h"

namespace braze::explain {

/// An interval of time, in seconds from the start of the first run.
struct Span {
  double start = 0;
  double end = 0;
  /// For a launch: the number of tasks that the threads shared, and its position in the program. A
  /// chain counts as its last link.
  int64_t tasks = 0;
  size_t position = 0;

  [[nodiscard]] double seconds() const { return end - start; }
};

struct TimedRun {
  Span whole;
  bool is_observed = false;
  std::vector<Span> launches;
  /// If the run is observed, the last value of each of the artifact's symbols.
  std::vector<int64_t> symbols;
};

/// Runs `executable` into the same output buffers for about `seconds`, and at least five times.
/// With `observes`, the first runs also time each launch, which adds a little overhead and needs a
/// CPU target.
std::vector<TimedRun> time_runs(const Executable& executable, const NamedTensors& inputs,
                                double seconds, bool observes = false);

double median(std::vector<double> values);

Roof measure_roof();

}  // namespace braze::explain
