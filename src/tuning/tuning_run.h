#pragma once

// Decides what to measure next for one model, and records each result.

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "driver/record_lookup.h"
#include "tuning/report.h"
#include "tuning/search/kernel_tuner.h"

namespace braze::tuning {

/// A request for a worker, with the key and the bucket to record its trial under.
struct Assignment {
  MeasureRequest request;
  std::string structure;
  Bucket bucket;
  /// The tuner that made the request. Null for a choice in fusion.
  KernelTuner* tuner = nullptr;
};

/// The tuning of one model for one kind of hardware. Close calls in fusion, the merges whose
/// estimated gain or loss is small, are measured first, because they decide what the kernels are.
/// Not thread-safe.
class TuningRun {
 public:
  /// Borrows `records` and `samples`.
  TuningRun(const Graph& source, const std::vector<SymbolValues>& samples, Hardware hardware,
            Target target, const Records& records, Strategy strategy);
  TuningRun(const TuningRun&) = delete;
  TuningRun& operator=(const TuningRun&) = delete;

  /// The next measurement to make. Returns nothing if all work is done, or, while `is_waiting`, if
  /// the next step depends on an assignment that is still out.
  std::optional<Assignment> next(bool has_time_for_fusion);
  /// Call once for each assignment. `answer` is empty if the worker was lost.
  void finish(const Assignment& assignment, const std::optional<Answer>& answer, double seconds);
  [[nodiscard]] bool is_waiting() const { return outstanding_ > 0; }

  std::vector<Finding> findings();

 private:
  /// One of the program's kernels, at one of `samples_`.
  struct SampledKernel {
    size_t sample;
    int kernel;
    int64_t launches;
    /// Null if the kernel is not tuned, as a scatter or a cuBLASLt product is not.
    KernelTuner* tuner;
    double forecast_seconds;
  };

  [[nodiscard]] Program fused(const Overrule& overrule) const;
  [[nodiscard]] MeasureRequest request_for(Program subprogram, const SymbolValues& sizes) const;
  [[nodiscard]] std::vector<Trial> trials_of(const TuningKey& key) const;
  std::optional<Assignment> next_close_call();
  void make_tuners();
  void add_sampled_kernel(size_t sample, int kernel);
  [[nodiscard]] KernelTuner* most_rewarding_tuner() const;

  const std::vector<SymbolValues>& samples_;
  Hardware hardware_;
  Target target_;
  const Records& records_;
  Strategy strategy_;
  RecordLookup lookup_;
  Graph graph_;
  int outstanding_ = 0;

  std::vector<TuningKey> close_calls_;
  /// The close calls that are still to measure, as indices into `close_calls_` and `samples_`.
  std::deque<std::pair<size_t, size_t>> fusion_queue_;

  /// The fused model. It and the members below are empty until fusion is settled.
  std::optional<Program> program_;
  /// By the kernel's structure, the variant's suffix and the bucket.
  std::map<std::tuple<std::string, std::string, Bucket>, KernelTuner> tuners_;
  std::vector<SampledKernel> sampled_kernels_;
};

}  // namespace braze::tuning
