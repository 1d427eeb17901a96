#pragma once

#include <optional>
#include <string>
#include <vector>

#include "records/hardware.h"

namespace braze::tuning {

/// How one kernel, or one choice in fusion, stands at some sizes.
struct Finding {
  Hardware hardware;
  /// A kernel's name, or "fusion".
  std::string kernel;
  std::string sizes;
  /// In one run of the model.
  int64_t launches = 1;
  /// The seconds of one launch. Nothing if the budget did not reach it.
  std::optional<double> before = {};
  std::optional<double> after = {};
  /// Empty where the default stays.
  std::string settings = {};
  int64_t trials = 0;
  /// Why, for each trial that failed.
  std::vector<std::string> failures = {};
  bool is_fusion = false;
};

struct Report {
  std::vector<Finding> findings;
  /// How many measurements this run made.
  int64_t measured = 0;
};

/// A table for each hardware and sizes, with a total.
std::string to_string(const Report& report);

/// As "1.25 ms".
std::string format_time(double seconds);

}  // namespace braze::tuning
