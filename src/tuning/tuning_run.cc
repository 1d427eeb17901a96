#include "tuning/tuning_run.h"

#include <algorithm>
#include <set>

#include "driver/pipeline.h"
#include "ir/graph/symbols.h"
#include "ir/kernel/matmul.h"
#include "tuning/measure/judge.h"
#include "tuning/measure/subprogram.h"

namespace braze::tuning {
namespace {

/// A rough conversion of cycles to time, used only to rank kernels that are not yet measured.
constexpr double kCyclesPerSecond = 3e9;
constexpr double kLaunchSeconds = 1e-7;

Bucket bucket_at(const TuningKey& key, const SymbolValues& sizes) {
  Bucket bucket;
  for (const Index& axis : key.axes)
    bucket.push_back(bucket_start(value_at(extent_of(axis), sizes)));
  return bucket;
}

int64_t count_launches(const Program& program, int kernel, const SymbolValues& sizes) {
  int64_t count = 0;
  for (size_t i = 0; i < program.launches.size(); ++i) {
    if (program.launches[i].kernel == kernel)
      count += repeats_of(program, i, sizes_in_launch(program, i, sizes));
  }
  return count;
}

std::vector<Index> all_symbols(const Graph& graph) {
  return joined(symbols_of(graph), computed_symbols(graph));
}

}  // namespace

TuningRun::TuningRun(const Graph& source, const std::vector<SymbolValues>& samples,
                     Hardware hardware, Target target, const Records& records, Strategy strategy)
    : samples_(samples),
      hardware_(std::move(hardware)),
      target_(std::move(target)),
      records_(records),
      strategy_(strategy),
      lookup_(records, hardware_) {
  PassLog log;
  graph_ = optimize(source, target_, log);
  std::set<std::string> structures;
  std::ignore = fused([&](const TuningKey& call) {
    if (structures.insert(call.structure).second) close_calls_.push_back(call);
    return lookup_.overrule()(call);
  });
  for (size_t call = 0; call < close_calls_.size(); ++call) {
    std::set<Bucket> buckets;
    for (size_t sample = samples.size(); sample-- > 0;) {
      if (buckets.insert(bucket_at(close_calls_[call], samples[sample])).second)
        fusion_queue_.emplace_back(call, sample);
    }
  }
}

Program TuningRun::fused(const Overrule& overrule) const {
  return fuse(graph_, target_, nullptr, overrule);
}

MeasureRequest TuningRun::request_for(Program subprogram, const SymbolValues& sizes) const {
  MeasureRequest request{.usual = std::move(subprogram), .sizes = sizes};
  for (const Node& node : graph_.nodes) request.model_bytes += std::ssize(node.tensor.bytes());
  return request;
}

std::vector<Trial> TuningRun::trials_of(const TuningKey& key) const {
  return records_.trials(hardware_, key.structure);
}

std::optional<Assignment> TuningRun::next_close_call() {
  while (!fusion_queue_.empty()) {
    const TuningKey& call = close_calls_[fusion_queue_.front().first];
    const SymbolValues& sizes = samples_[fusion_queue_.front().second];
    fusion_queue_.pop_front();
    const Bucket bucket = bucket_at(call, sizes);
    // Skip a bucket that already has a gain. Skip every bucket once one has shown no gain, since
    // overruling needs a gain at all sizes.
    if (std::ranges::any_of(trials_of(call), [&](const Trial& trial) {
          return trial.result == TrialResult::NoGain
                     ? may_fall_in(call, trial.bucket)
                     : trial.result == TrialResult::Faster && trial.bucket == bucket;
        }))
      continue;
    // The launches that differ are measured alone, which the links of a chain cannot be.
    Target unchained = target_;
    unchained.forms_chains = false;
    const auto with = [&](bool is_overruled) {
      return fuse(graph_, unchained, nullptr, [&](const TuningKey& other) {
        return other.structure == call.structure ? is_overruled : lookup_.overrule()(other);
      });
    };
    auto [usual, rival] = differing_subprograms(with(false), with(true), all_symbols(graph_));
    // Later merges may make the two programs equal again, which leaves nothing to measure.
    if (usual.launches.empty() || rival.launches.empty()) {
      records_.add(hardware_, call.structure, {bucket, "", kOverruled, TrialResult::NoGain});
      continue;
    }
    MeasureRequest request = request_for(std::move(usual), sizes);
    request.rival = std::move(rival);
    request.settings = kOverruled;
    request.is_confirmation = true;
    return {{std::move(request), call.structure, bucket}};
  }
  return std::nullopt;
}

void TuningRun::make_tuners() {
  const auto kernels = static_cast<int>(program_.emplace(fused(lookup_.overrule())).kernels.size());
  for (size_t sample = 0; sample < samples_.size(); ++sample) {
    for (int kernel = 0; kernel < kernels; ++kernel) add_sampled_kernel(sample, kernel);
  }
}

void TuningRun::add_sampled_kernel(size_t sample, int number) {
  const Program& program = program_.value();
  const Kernel& kernel = program.kernels[number];
  const size_t position =
      std::ranges::find(program.launches, number, &Launch::kernel) - program.launches.begin();
  const SymbolValues sizes = sizes_in_launch(program, position, samples_[sample]);
  SampledKernel& sampled = sampled_kernels_.emplace_back(
      SampledKernel{sample, number, count_launches(program, number, samples_[sample]), nullptr, 0});
  // A scatter updates its output in place, so repeated runs cannot be compared. A product that goes
  // to cuBLASLt has no knobs.
  if (kernel.stages[0].is_scatter() || (target_.is_gpu() && find_matmul(kernel))) return;

  for (const Design& design : designs_for(kernel, target_)) {
    const Forecast expected = forecast(replay(kernel, design.draw({}).schedule), sizes);
    if (!expected.applies) continue;
    const auto threads = static_cast<double>(target_.is_gpu() ? target_.cores : hardware_.threads);
    sampled.forecast_seconds =
        kLaunchSeconds + static_cast<double>(expected.cycles) / kCyclesPerSecond / threads;
    const TuningKey key = tuning_key_of(kernel);
    const Bucket bucket = bucket_at(key, sizes);
    sampled.tuner =
        &tuners_
             .try_emplace({key.structure, design.suffix, bucket}, kernel, design, target_,
                          request_for(subprogram_of(program, position, all_symbols(graph_)), sizes),
                          hardware_.threads, strategy_, bucket, trials_of(key))
             .first->second;
    return;
  }
}

/// The tuner with the greatest `promise`, weighted by its kernels' share of the model's time. All
/// samples weigh the same. Null if no tuner has work left.
KernelTuner* TuningRun::most_rewarding_tuner() const {
  const auto seconds = [](const SampledKernel& sampled) {
    const auto measured =
        sampled.tuner != nullptr ? sampled.tuner->default_seconds() : std::nullopt;
    return static_cast<double>(sampled.launches) * measured.value_or(sampled.forecast_seconds);
  };
  std::vector<double> totals(samples_.size());
  for (const SampledKernel& sampled : sampled_kernels_) totals[sampled.sample] += seconds(sampled);
  std::map<KernelTuner*, double> rewards;
  for (const SampledKernel& sampled : sampled_kernels_) {
    if (sampled.tuner != nullptr && seconds(sampled) > 0)
      rewards[sampled.tuner] +=
          seconds(sampled) / totals[sampled.sample] * sampled.tuner->promise();
  }
  const auto best = std::ranges::max_element(rewards, {}, [](auto& entry) { return entry.second; });
  return best != rewards.end() && best->second > 0 ? best->first : nullptr;
}

std::optional<Assignment> TuningRun::next(bool has_time_for_fusion) {
  std::optional<Assignment> assignment;
  if (!program_) {
    if (has_time_for_fusion) assignment = next_close_call();
    if (!assignment && is_waiting()) return std::nullopt;
    if (!assignment) make_tuners();
  }
  while (!assignment) {
    KernelTuner* tuner = most_rewarding_tuner();
    if (tuner == nullptr) return std::nullopt;
    auto request = tuner->next_request();
    if (!request) continue;
    const auto& [structure, variant, bucket] =
        std::ranges::find(tuners_, tuner, [](auto& entry) { return &entry.second; })->first;
    assignment = {std::move(*request), structure, bucket, tuner};
  }
  ++outstanding_;
  return assignment;
}

void TuningRun::finish(const Assignment& assignment, const std::optional<Answer>& answer,
                       double seconds) {
  --outstanding_;
  if (!answer) return;
  const Trial trial = judge(assignment.request, assignment.bucket, *answer);
  records_.add(hardware_, assignment.structure, trial);
  if (assignment.tuner != nullptr) assignment.tuner->observe(trial, seconds);
}

std::vector<Finding> TuningRun::findings() {
  if (!program_) make_tuners();
  std::vector<Finding> found;
  for (const SampledKernel& sampled : sampled_kernels_) {
    const SymbolValues& sizes = samples_[sampled.sample];
    const auto add = [&](const std::string& name) -> Finding& {
      return found.emplace_back(Finding{hardware_, name, describe(sizes)});
    };
    for (const TuningKey& call :
         std::span(close_calls_).first(sampled.kernel == 0 ? close_calls_.size() : 0)) {
      for (const Trial& trial : trials_of(call)) {
        if (trial.bucket != bucket_at(call, sizes) || !lookup_.overrule()(call)) continue;
        Finding& finding = add("fusion");
        finding.before = trial.default_seconds;
        finding.after = trial.default_seconds * trial.ratio;
        finding.settings = braze::to_string(trial.settings);
        finding.trials = 1;
        finding.is_fusion = true;
      }
    }
    Finding& finding = add(program_.value().kernels[sampled.kernel].name);
    finding.launches = sampled.launches;
    if (sampled.tuner == nullptr) continue;
    finding.before = finding.after = sampled.tuner->default_seconds();
    finding.trials = std::ssize(sampled.tuner->trials());
    for (const Trial& trial : sampled.tuner->trials()) {
      if (trial.result == TrialResult::Failed) finding.failures.push_back(trial.note);
    }
    if (const Trial* best = sampled.tuner->best()) {
      finding.after = finding.before.value() * best->ratio;
      finding.settings = braze::to_string(best->settings);
    }
  }
  return found;
}

}  // namespace braze::tuning
