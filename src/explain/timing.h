#pragma once

// Timing a model's runs, and the launches within them.

#include <cstdint>
#include <vector>

#include "braze/executable.h"
#include "explain/explanation.h"

namespace braze::explain {

/// In seconds, from the start of the first run.
struct Span {
  double start = 0;
  double end = 0;
  /// Of a launch: how many pieces the threads could share.
  int64_t tasks = 0;

  [[nodiscard]] double seconds() const { return end - start; }
};

struct Run {
  Span whole;
  std::vector<Span> launches;
};

/// At least five runs, for about `seconds`, into the same output buffers. The first `observed` of
/// them list their launches on the CPU, which costs a little time.
std::vector<Run> time_runs(const Executable& executable, const NamedTensors& inputs, double seconds,
                           size_t observed = 0);

double median(std::vector<double> values);

Roof measure_roof();

}  // namespace braze::explain
