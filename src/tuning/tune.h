#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "braze/model.h"
#include "braze/precision.h"
#include "tuning/report.h"
#include "tuning/search.h"
#include "tuning/sizes.h"
#include "tuning/worker.h"

namespace braze::tuning {

struct TuneOptions {
  std::string target = "native";
  Precision precision = Precision::Exact;
  /// As for `compile`, but it cannot be empty.
  std::optional<std::filesystem::path> records = {};
  /// In seconds: no measurement starts after it.
  double budget = 60;
  /// In seconds, for one measurement with its compiles.
  double time_limit = 60;
  /// With none, the dimensions' ranges are sampled.
  std::vector<InputShapes> inputs = {};
  Strategy strategy = Strategy::Learn;
  /// Draws a bar on standard error, if that is a terminal.
  bool shows_progress = true;
};

/// Each worker is driven from a thread of its own, and each kind of hardware among them is tuned
/// apart. Every measurement is in the records as soon as it is made.
Report tune(const Model& model, const TuneOptions& options, const std::vector<Worker>& workers);

}  // namespace braze::tuning
