#pragma once

#include <optional>
#include <string>
#include <vector>

#include "records/records.h"
#include "tuning/search/knob_space.h"

namespace braze::tuning {

/// Tunes one variant of a kernel, for one bucket of sizes. Borrows the kernel and the target.
class KernelTuner {
 public:
  /// The tuner resumes from those `earlier` trials that are for this bucket and variant and did not
  /// fail.
  KernelTuner(const Kernel& kernel, Design design, const Target& target, SymbolValues sizes,
              int64_t threads, Strategy strategy, const Bucket& bucket,
              const std::vector<Trial>& earlier);

  /// Returns nothing once the candidates are exhausted.
  std::optional<Settings> next_candidate();
  /// The fastest candidate that seems to beat the best, and has not been returned here before.
  std::optional<Settings> next_to_confirm();
  void observe(const Trial& trial);

  /// The fastest confirmed trial, or null.
  [[nodiscard]] const Trial* best() const;
  /// The median time of the kernel's default schedule, or nothing until it has been measured.
  [[nodiscard]] std::optional<double> default_seconds() const;
  [[nodiscard]] const std::vector<Trial>& trials() const { return trials_; }

  /// The expected gain from one more trial, as a share of the kernel's time, up to a common factor.
  /// It is 0 once no candidates are left.
  [[nodiscard]] double promise() const;

 private:
  void begin();
  void remember(const Trial& trial);

  const Kernel& kernel_;
  Design design_;
  const Target& target_;
  SymbolValues sizes_;
  int64_t threads_;
  Strategy strategy_;
  std::vector<Trial> trials_;
  /// The space and the search are built on first use, since many kernels never get any tuning time.
  std::optional<KnobSpace> space_;
  std::optional<Search> search_;
  std::set<Settings> sent_for_confirmation_;
  bool is_exhausted_ = false;
  int since_gain_ = 0;
};

}  // namespace braze::tuning
