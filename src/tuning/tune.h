#pragma once

// The tuner's entry point. docs/tuning.md describes the search.

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "braze/model.h"
#include "braze/precision.h"
#include "tuning/report.h"
#include "tuning/search/search.h"
#include "tuning/sizes.h"
#include "tuning/workers/worker.h"

namespace braze::tuning {

/// One set of inputs to tune for.
struct TunedInputs {
  InputShapes shapes;
  /// The elements of the integer inputs that have at most `kMostElements`. They may choose a
  /// branch, or give a size.
  InputShapes elements = {};

  static constexpr int64_t kMostElements = 64;
};

struct TuneOptions {
  std::string target = "native";
  Precision precision = Precision::Exact;
  /// The file of records, chosen as in CompileOptions. An empty path is refused.
  std::optional<std::filesystem::path> records = {};
  /// Seconds after which no new measurement starts.
  double budget = 60;
  /// Seconds that one measurement may take, compiling included.
  double time_limit = 60;
  /// If there are none, sizes are sampled from each symbol's range.
  std::vector<TunedInputs> inputs = {};
  /// Whether the sizes of `inputs` may get code of their own. Otherwise they stand for their
  /// buckets.
  bool pins_sizes = true;
  Strategy strategy = Strategy::Climb;
  /// Whether to draw a progress bar, when standard error is a terminal.
  bool shows_progress = true;
};

/// Tunes `model`, with one thread to drive each worker, and a separate search for each kind of
/// hardware among the workers. Every measurement is stored in the records as soon as it ends.
Report tune(const Model& model, const TuneOptions& options, const std::vector<Worker>& workers);

}  // namespace braze::tuning
