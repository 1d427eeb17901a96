#pragma once

// What tuning found, as data and as the table that `braze tune` prints.

#include <optional>
#include <string>
#include <vector>

#include "records/hardware.h"

namespace braze::tuning {

/// The outcome for one kernel, or for the model's own knobs, at one set of sizes.
struct Finding {
  Hardware hardware;
  /// A kernel's name, or "fusion".
  std::string kernel;
  std::string sizes;
  /// How often one run of the model launches the kernel.
  int64_t launches = 1;
  /// Seconds for one launch, before and after tuning. Empty if the kernel was not measured.
  std::optional<double> before = {};
  std::optional<double> after = {};
  /// The best knob settings, or empty if none beat the default.
  std::string settings = {};
  int64_t trials = 0;
  /// The cause of each failed trial.
  std::vector<std::string> failures = {};
  bool is_fusion = false;
};

struct Report {
  std::vector<Finding> findings;
  /// How many measurements this run made.
  int64_t measured = 0;
};

/// One table for each combination of hardware and sizes, each with a total.
std::string to_string(const Report& report);

/// As "1.25 ms".
std::string format_time(double seconds);

}  // namespace braze::tuning
