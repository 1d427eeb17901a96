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
  /// For a launch, the number of tasks that the threads shared.
  int64_t tasks = 0;

  [[nodiscard]] double seconds() const { return end - start; }
};

struct TimedRun {
  Span whole;
  std::vector<Span> launches;
};

/// Runs `executable` into the same output buffers for about `seconds`, and at least five times. The
/// first `observed` runs also time each launch, which adds a little overhead and needs a CPU
/// target.
std::vector<TimedRun> time_runs(const Executable& executable, const NamedTensors& inputs,
                                double seconds, size_t observed = 0);

double median(std::vector<double> values);

Roof measure_roof();

}  // namespace braze::explain
