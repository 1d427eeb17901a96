#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "driver/advice.h"
#include "tuning/report.h"
#include "tuning/task.h"

namespace braze::tuning {

/// A job, and what to do with its outcome.
struct Assignment {
  Job job;
  std::string structure;
  Bucket bucket;
  /// Null for a choice in fusion.
  Task* task = nullptr;
};

/// The tuning of one model for one kind of hardware. The close calls in fusion come first, because
/// they decide what the kernels are. For one thread at a time.
class Campaign {
 public:
  /// Borrows `records` and `samples`.
  Campaign(const Graph& source, const std::vector<Sizes>& samples, Hardware hardware, Target target,
           const Records& records, Strategy strategy);
  Campaign(const Campaign&) = delete;
  Campaign& operator=(const Campaign&) = delete;

  /// Nothing if there is no work until an assignment comes back, or none at all.
  std::optional<Assignment> next(bool has_time_for_fusion);
  /// Every assignment comes back once: with no answer, if its worker was lost.
  void finish(const Assignment& assignment, const std::optional<Answer>& answer, double seconds);
  [[nodiscard]] bool is_waiting() const { return outstanding_ > 0; }

  std::vector<Finding> findings();

 private:
  /// A kernel at one of the samples.
  struct Use {
    size_t sample;
    int kernel;
    int64_t launches;
    /// Null if a library computes it.
    Task* task;
    double forecast_seconds;
  };

  [[nodiscard]] Program fused(const Overrule& overrule) const;
  [[nodiscard]] Job job_for(Program excerpt, const Sizes& sizes) const;
  [[nodiscard]] std::vector<Trial> trials_of(const TuningKey& subject) const;
  std::optional<Assignment> next_close_call();
  void make_tasks();
  void add_use(size_t sample, int kernel);
  [[nodiscard]] Task* most_rewarding_task() const;

  const std::vector<Sizes>& samples_;
  Hardware hardware_;
  Target target_;
  const Records& records_;
  Strategy strategy_;
  Advice advice_;
  Graph graph_;
  int outstanding_ = 0;

  std::vector<TuningKey> close_calls_;
  /// Places in `close_calls_` and `samples_`.
  std::deque<std::pair<size_t, size_t>> fusion_queue_;

  /// Once fusion is settled.
  std::optional<Program> program_;
  std::map<std::tuple<std::string, std::string, Bucket>, Task> tasks_;
  std::vector<Use> uses_;
};

}  // namespace braze::tuning
