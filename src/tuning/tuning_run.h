#pragma once

// Decides what to measure next for one model at one set of sizes, and records each result.

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "driver/pipeline.h"
#include "tuning/protocol/messages.h"
#include "tuning/report.h"
#include "tuning/search/kernel_tuner.h"
#include "tuning/search/plan_tuner.h"

namespace braze::tuning {

/// A request for a worker, with a trial for each part of the answer, which so far only names its
/// candidate.
struct Assignment {
  MeasureRequest request;
  std::vector<Trial> trials;
};

/// What there is still time for.
enum class Stage : uint8_t { Plan, Kernels, Confirming };

/// The model's own knobs come first, because they decide what the kernels are. Then each request
/// tries a new candidate for many kernels at once, since a run times each of them. Not thread-safe.
class TuningRun {
 public:
  /// Borrows `source` and `records`.
  TuningRun(const Graph& source, Subject subject, Hardware hardware, Target target,
            const Records& records, Strategy strategy, bool pins_sizes);
  TuningRun(const TuningRun&) = delete;
  TuningRun& operator=(const TuningRun&) = delete;

  [[nodiscard]] const Subject& subject() const { return subject_; }

  /// The next measurement to make. Returns nothing if all work is done, or, while `is_waiting`, if
  /// the next step depends on an assignment that is still out.
  std::optional<Assignment> next(Stage stage);
  /// Call once for each assignment. `answer` is empty if the worker was lost. Returns how many
  /// trials it has recorded.
  int64_t finish(const Assignment& assignment, const std::optional<Answer>& answer);
  [[nodiscard]] bool is_waiting() const { return outstanding_ > 0; }

  std::vector<Finding> findings();

 private:
  /// One of the program's kernels, in the variant that these sizes select.
  struct TunedKernel {
    std::string structure;
    std::string variant;
    Bucket bucket;
    int64_t launches;
    /// An estimate for one launch, for use until it is measured.
    double forecast_seconds;
    /// Kernels with the same key and bucket share the first one's. A cuBLASLt product has none.
    KernelTuner* tuner = nullptr;
    bool owns_tuner = false;
  };

  [[nodiscard]] PlanTuner make_plan_tuner(bool pins_sizes) const;
  std::optional<Assignment> next_for_plan(Stage stage);
  void make_kernel_tuners();
  /// The kernels whose next candidates are worth their time to compile, the most rewarding first.
  [[nodiscard]] std::vector<int> rewarding_kernels() const;
  std::optional<Assignment> next_for_kernels(const std::vector<int>& numbers, bool confirms);
  void retry_in_halves(const Assignment& assignment);

  const Graph& source_;
  Subject subject_;
  Hardware hardware_;
  Target target_;
  const Records& records_;
  Strategy strategy_;
  TuningKey model_key_;
  Bucket model_bucket_;
  PlanTuner plan_tuner_;
  /// Whether a worker is still to be asked for `computed_`.
  bool has_guesses_;
  /// The sizes that depend on data, once a worker has seen them. They replace the subject's
  /// guesses.
  SymbolValues computed_;
  int outstanding_ = 0;
  std::deque<Assignment> retries_;

  /// The fused model. It and the members below are empty until the plan is settled.
  std::optional<Program> program_;
  std::vector<TunedKernel> kernels_;
  /// By the kernel's structure, the variant's suffix and the bucket.
  std::map<std::tuple<std::string, std::string, Bucket>, KernelTuner> tuners_;
};

}  // namespace braze::tuning
