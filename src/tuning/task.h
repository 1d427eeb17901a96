#pragma once

#include <optional>
#include <string>
#include <vector>

#include "records/records.h"
#include "tuning/messages.h"
#include "tuning/space.h"

namespace braze::tuning {

/// The search over one kernel's knobs, for one bucket of sizes. It borrows the kernel and target.
class Task {
 public:
  /// `job` lacks only a candidate. `earlier` trials count if they worked, in this bucket and
  /// variant.
  Task(const Kernel& kernel, Design design, const Target& target, Job job, int64_t threads,
       Strategy strategy, const Bucket& bucket, const std::vector<Trial>& earlier);

  /// A longer look at a candidate that seemed better than the best, or else a new candidate.
  /// Nothing once there are no more.
  std::optional<Job> next_job();
  /// Of a job from `next_job`, which took this many seconds in all.
  void observe(const Trial& trial, double seconds);

  /// The fastest that a long look has confirmed, or null.
  [[nodiscard]] const Trial* best() const;
  /// Of the kernel as it is by default. Nothing until that has been measured.
  [[nodiscard]] std::optional<double> default_seconds() const;
  [[nodiscard]] const std::vector<Trial>& trials() const { return trials_; }

  /// What further work is expected to gain in a second, as a share of the kernel's time.
  [[nodiscard]] double promise() const;

 private:
  void begin();
  void remember(const Trial& trial);
  [[nodiscard]] const Trial* most_promising() const;

  const Kernel& kernel_;
  Design design_;
  const Target& target_;
  Job job_;
  int64_t threads_;
  Strategy strategy_;
  std::vector<Trial> trials_;
  /// Made when they are first needed, since many tasks never get that far.
  std::optional<Space> space_;
  std::optional<Search> search_;
  std::set<Settings> given_long_look_;
  bool is_exhausted_ = false;
  double seconds_ = 0;
  int since_gain_ = 0;
};

}  // namespace braze::tuning
