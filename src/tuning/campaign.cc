#include "tuning/campaign.h"

#include <algorithm>
#include <set>

#include "driver/pipeline.h"
#include "ir/kernel/matmul.h"
#include "tuning/excerpt.h"
#include "tuning/verdict.h"

namespace braze::tuning {
namespace {

/// Only ranks the kernels that have not been measured yet.
constexpr double kCyclesPerSecond = 3e9;
constexpr double kLaunchSeconds = 1e-7;

Bucket bucket_at(const TuningKey& subject, const Sizes& sizes) {
  Bucket bucket;
  for (const Index& axis : subject.axes)
    bucket.push_back(bucket_start(value_at(extent_of(axis), sizes)));
  return bucket;
}

int64_t count_launches(const Program& program, int kernel, const Sizes& sizes) {
  std::vector<int64_t> repeats(program.launches.size(), 1);
  for (const auto& [step, first, end] : program.repetitions) {
    for (size_t i = first; i < end; ++i) repeats[i] = value_at(extent_of(step), sizes);
  }
  int64_t count = 0;
  for (size_t i = 0; i < repeats.size(); ++i)
    count += program.launches[i].kernel == kernel ? repeats[i] : 0;
  return count;
}

}  // namespace

Campaign::Campaign(const Graph& source, const std::vector<Sizes>& samples, Hardware hardware,
                   Target target, const Records& records, Strategy strategy)
    : samples_(samples),
      hardware_(std::move(hardware)),
      target_(std::move(target)),
      records_(records),
      strategy_(strategy),
      advice_(records, hardware_) {
  PassLog log;
  graph_ = optimize(source, target_, log);
  std::set<std::string> structures;
  std::ignore = fused([&](const TuningKey& call) {
    if (structures.insert(call.structure).second) close_calls_.push_back(call);
    return advice_.overrule()(call);
  });
  for (size_t call = 0; call < close_calls_.size(); ++call) {
    std::set<Bucket> buckets;
    for (size_t sample = samples.size(); sample-- > 0;) {
      if (buckets.insert(bucket_at(close_calls_[call], samples[sample])).second)
        fusion_queue_.emplace_back(call, sample);
    }
  }
}

Program Campaign::fused(const Overrule& overrule) const {
  return fuse(graph_, target_, nullptr, overrule);
}

Job Campaign::job_for(Program excerpt, const Sizes& sizes) const {
  Job job{.usual = std::move(excerpt), .sizes = sizes};
  for (const Node& node : graph_.nodes) job.model_bytes += std::ssize(node.tensor.bytes());
  return job;
}

std::vector<Trial> Campaign::trials_of(const TuningKey& subject) const {
  return records_.trials(hardware_, subject.structure);
}

std::optional<Assignment> Campaign::next_close_call() {
  while (!fusion_queue_.empty()) {
    const TuningKey& call = close_calls_[fusion_queue_.front().first];
    const Sizes& sizes = samples_[fusion_queue_.front().second];
    fusion_queue_.pop_front();
    const Bucket bucket = bucket_at(call, sizes);
    // One size without a gain settles it.
    if (std::ranges::any_of(trials_of(call), [&](const Trial& trial) {
          return trial.verdict == Verdict::Even
                     ? may_fall_in(call, trial.bucket)
                     : trial.verdict == Verdict::Faster && trial.bucket == bucket;
        }))
      continue;
    const auto with = [&](bool is_overruled) {
      return fused([&](const TuningKey& other) {
        return other.structure == call.structure ? is_overruled : advice_.overrule()(other);
      });
    };
    auto [usual, rival] = differences(with(false), with(true), symbols_of(graph_));
    // Later merges may undo the difference.
    if (usual.launches.empty() || rival.launches.empty()) {
      records_.add(hardware_, call.structure, {bucket, "", kOverruled, Verdict::Even});
      continue;
    }
    Job job = job_for(std::move(usual), sizes);
    job.rival = std::move(rival);
    job.settings = kOverruled;
    job.is_long_look = true;
    return {{std::move(job), call.structure, bucket}};
  }
  return std::nullopt;
}

void Campaign::make_tasks() {
  const auto kernels = static_cast<int>(program_.emplace(fused(advice_.overrule())).kernels.size());
  for (size_t sample = 0; sample < samples_.size(); ++sample) {
    for (int kernel = 0; kernel < kernels; ++kernel) add_use(sample, kernel);
  }
}

void Campaign::add_use(size_t sample, int number) {
  const Program& program = program_.value();
  const Kernel& kernel = program.kernels[number];
  const Sizes& sizes = samples_[sample];
  Use& use =
      uses_.emplace_back(Use{sample, number, count_launches(program, number, sizes), nullptr, 0});
  // A scatter's result depends on how often it has run.
  if (kernel.stages[0].is_scatter() || (target_.is_gpu() && find_matmul(kernel))) return;

  for (const Design& design : designs_for(kernel, target_)) {
    const Forecast expected = forecast(replay(kernel, design.draw({}).schedule), sizes);
    if (!expected.applies) continue;
    const auto threads = static_cast<double>(target_.is_gpu() ? target_.cores : hardware_.threads);
    use.forecast_seconds =
        kLaunchSeconds + static_cast<double>(expected.cycles) / kCyclesPerSecond / threads;
    const TuningKey subject = tuning_key_of(kernel);
    const Bucket bucket = bucket_at(subject, sizes);
    const Launch& launch = *std::ranges::find(program.launches, number, &Launch::kernel);
    use.task =
        &tasks_
             .try_emplace({subject.structure, design.suffix, bucket}, kernel, design, target_,
                          job_for(excerpt_of(program, launch, symbols_of(graph_)), sizes),
                          hardware_.threads, strategy_, bucket, trials_of(subject))
             .first->second;
    return;
  }
}

/// Every sample counts alike, and within it a task counts as its share of the time.
Task* Campaign::most_rewarding_task() const {
  const auto seconds = [](const Use& use) {
    const auto measured = use.task != nullptr ? use.task->default_seconds() : std::nullopt;
    return static_cast<double>(use.launches) * measured.value_or(use.forecast_seconds);
  };
  std::vector<double> totals(samples_.size());
  for (const Use& use : uses_) totals[use.sample] += seconds(use);
  std::map<Task*, double> rewards;
  for (const Use& use : uses_) {
    if (use.task != nullptr && seconds(use) > 0)
      rewards[use.task] += seconds(use) / totals[use.sample] * use.task->promise();
  }
  const auto best = std::ranges::max_element(rewards, {}, [](auto& entry) { return entry.second; });
  return best != rewards.end() && best->second > 0 ? best->first : nullptr;
}

std::optional<Assignment> Campaign::next(bool has_time_for_fusion) {
  std::optional<Assignment> assignment;
  if (!program_) {
    if (has_time_for_fusion) assignment = next_close_call();
    if (!assignment && is_waiting()) return std::nullopt;
    if (!assignment) make_tasks();
  }
  while (!assignment) {
    Task* task = most_rewarding_task();
    if (task == nullptr) return std::nullopt;
    auto job = task->next_job();
    if (!job) continue;
    const auto& [structure, variant, bucket] =
        std::ranges::find(tasks_, task, [](auto& entry) { return &entry.second; })->first;
    assignment = {std::move(*job), structure, bucket, task};
  }
  ++outstanding_;
  return assignment;
}

void Campaign::finish(const Assignment& assignment, const std::optional<Answer>& answer,
                      double seconds) {
  --outstanding_;
  if (!answer) return;
  const Trial trial = judge(assignment.job, assignment.bucket, *answer);
  records_.add(hardware_, assignment.structure, trial);
  if (assignment.task != nullptr) assignment.task->observe(trial, seconds);
}

std::vector<Finding> Campaign::findings() {
  if (!program_) make_tasks();
  std::vector<Finding> found;
  for (const Use& use : uses_) {
    const Sizes& sizes = samples_[use.sample];
    const auto add = [&](const std::string& name) -> Finding& {
      return found.emplace_back(Finding{hardware_, name, describe(sizes)});
    };
    for (const TuningKey& call :
         std::span(close_calls_).first(use.kernel == 0 ? close_calls_.size() : 0)) {
      for (const Trial& trial : trials_of(call)) {
        if (trial.bucket != bucket_at(call, sizes) || !advice_.overrule()(call)) continue;
        Finding& finding = add("fusion");
        finding.before = trial.default_seconds;
        finding.after = trial.default_seconds * trial.ratio;
        finding.settings = braze::to_string(trial.settings);
        finding.trials = 1;
        finding.is_fusion = true;
      }
    }
    Finding& finding = add(program_.value().kernels[use.kernel].name);
    finding.launches = use.launches;
    if (use.task == nullptr) continue;
    finding.before = finding.after = use.task->default_seconds();
    finding.trials = std::ssize(use.task->trials());
    for (const Trial& trial : use.task->trials()) {
      if (trial.verdict == Verdict::Failed) finding.failures.push_back(trial.note);
    }
    if (const Trial* best = use.task->best()) {
      finding.after = finding.before.value() * best->ratio;
      finding.settings = braze::to_string(best->settings);
    }
  }
  return found;
}

}  // namespace braze::tuning
