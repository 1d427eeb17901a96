#pragma once

#include <optional>
#include <string>
#include <vector>

#include "records/records.h"
#include "tuning/protocol/messages.h"
#include "tuning/search/knob_space.h"

namespace braze::tuning {

/// Tunes one variant of a kernel, for one bucket of sizes. Borrows the kernel and the target.
class KernelTuner {
 public:
  /// `request` is the template for every measurement: complete but for the candidate. The tuner
  /// resumes from those `earlier` trials that are for this bucket and variant and did not fail.
  KernelTuner(const Kernel& kernel, Design design, const Target& target, MeasureRequest request,
              int64_t threads, Strategy strategy, const Bucket& bucket,
              const std::vector<Trial>& earlier);

  /// A confirmation of a candidate that seemed to beat the best, or else a new candidate. Returns
  /// nothing once the candidates are exhausted.
  std::optional<MeasureRequest> next_request();
  /// Takes in the trial of a request from `next_request`. `seconds` is what the whole measurement
  /// cost, compiling included.
  void observe(const Trial& trial, double seconds);

  /// The fastest confirmed trial, or null.
  [[nodiscard]] const Trial* best() const;
  /// The median time of the kernel's default schedule, or nothing until it has been measured.
  [[nodiscard]] std::optional<double> default_seconds() const;
  [[nodiscard]] const std::vector<Trial>& trials() const { return trials_; }

  /// The expected gain from one more second of tuning, as a share of the kernel's time. It is
  /// infinite while a candidate awaits confirmation, and otherwise 0 once none are left.
  [[nodiscard]] double promise() const;

 private:
  void begin();
  void remember(const Trial& trial);
  /// The fastest unconfirmed trial that seems to beat the best by kLeastGain, or null.
  [[nodiscard]] const Trial* most_promising() const;

  const Kernel& kernel_;
  Design design_;
  const Target& target_;
  MeasureRequest request_;
  int64_t threads_;
  Strategy strategy_;
  std::vector<Trial> trials_;
  /// The space and the search are built on first use, since many kernels never get any tuning time.
  std::optional<KnobSpace> space_;
  std::optional<Search> search_;
  std::set<Settings> sent_for_confirmation_;
  bool is_exhausted_ = false;
  double seconds_ = 0;
  int since_gain_ = 0;
};

}  // namespace braze::tuning
