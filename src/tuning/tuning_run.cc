#include "tuning/tuning_run.h"

#include <algorithm>
#include <numeric>

#include "driver/pins.h"
#include "driver/record_lookup.h"
#include "ir/graph/symbols.h"
#include "ir/kernel/matmul.h"
#include "tuning/measure/contender.h"
#include "tuning/measure/judge.h"
#include "tuning/search/model_knobs.h"

namespace braze::tuning {
namespace {

/// A rough conversion of cycles to time, used only to rank kernels that are not yet measured.
constexpr double kCyclesPerSecond = 3e9;
constexpr double kLaunchSeconds = 1e-7;
/// A request has a candidate for each kernel whose reward is at least this share of the greatest.
constexpr double kLeastReward = 0.12;
constexpr size_t kMostMoves = 24;

Bucket bucket_at(const TuningKey& key, const SymbolValues& sizes) {
  Bucket bucket;
  for (const Index& axis : key.axes)
    bucket.push_back(bucket_start(value_at(extent_of(axis), sizes)));
  return bucket;
}

void add_outcomes(Finding& finding, const std::vector<Trial>& trials, const Trial* best) {
  finding.trials = std::ssize(trials);
  for (const Trial& trial : trials) {
    if (trial.result == TrialResult::Failed) finding.failures.push_back(trial.note);
  }
  finding.after = finding.before;
  if (best == nullptr) return;
  finding.after = finding.before.value() * best->ratio;
  finding.settings = braze::to_string(best->settings);
}

}  // namespace

TuningRun::TuningRun(const Graph& source, Subject subject, Hardware hardware, Target target,
                     const Records& records, Strategy strategy, bool pins_sizes)
    : source_(source),
      subject_(std::move(subject)),
      hardware_(std::move(hardware)),
      target_(std::move(target)),
      records_(records),
      strategy_(strategy),
      model_key_(tuning_key_of(source, target_.precision)),
      model_bucket_(bucket_at(model_key_, subject_.sizes)),
      plan_tuner_(make_plan_tuner(pins_sizes)),
      has_guesses_(std::ranges::count(source.nodes, Op::SizeOf, &Node::op) > 0) {}

PlanTuner TuningRun::make_plan_tuner(bool pins_sizes) const {
  std::vector<int64_t> sizes;
  for (const Index& symbol : input_symbols(source_))
    sizes.push_back(value_at(symbol, subject_.sizes));
  const Settings pins = pins_sizes ? pins_at(sizes) : Settings();
  ModelKnobs found = find_model_knobs(pinned(source_, pins), target_,
                                      RecordLookup(records_, hardware_).overrule(), subject_.sizes);
  if (strategy_ == Strategy::Random)
    std::ranges::shuffle(found.knobs, std::mt19937(std::random_device()()));
  std::vector<Trial> earlier = records_.trials(hardware_, model_key_.structure);
  std::erase_if(earlier, [&](const Trial& trial) {
    return trial.bucket != model_bucket_ || pins_in(trial.settings) != pins;
  });
  return {found.knobs, found.overruled, pins, earlier};
}

std::optional<Assignment> TuningRun::next_for_plan(Stage stage) {
  if (const auto step = stage == Stage::Plan ? plan_tuner_.next_step() : std::nullopt) {
    Settings rival = *step;
    rival.insert(plan_tuner_.plan().begin(), plan_tuner_.plan().end());
    return Assignment{{plan_tuner_.plan(), rival}, {{model_bucket_, kStep, *step}}};
  }
  if (is_waiting() || !plan_tuner_.needs_confirmation()) return std::nullopt;
  return Assignment{{plan_tuner_.usual(), plan_tuner_.plan(), {}, true},
                    {{model_bucket_, "", plan_tuner_.plan()}}};
}

void TuningRun::make_kernel_tuners() {
  SymbolValues known = computed_;
  known.insert(subject_.sizes.begin(), subject_.sizes.end());
  const Program& program =
      program_.emplace(planned(source_, target_, plan_tuner_.settled()).program);
  kernels_.resize(program.kernels.size());
  for (size_t position = 0; position < program.launches.size(); ++position) {
    const Launch& launch = program.launches[position];
    const Kernel& kernel = program.kernels[launch.kernel];
    TunedKernel& tuned = kernels_[launch.kernel];
    tuned.launches += steps_around(launch, known);
    if (!tuned.structure.empty()) continue;
    const SymbolValues sizes = sizes_in_launch(program, position, known);
    const TuningKey key = tuning_key_of(kernel);
    tuned.structure = key.structure;
    tuned.bucket = bucket_at(key, sizes);
    // A product that goes to cuBLASLt has no knobs.
    if (target_.is_gpu() && find_matmul(kernel)) continue;
    for (const Design& design : designs_for(kernel, target_)) {
      const Forecast expected = forecast(replay(kernel, design.draw({}).schedule), sizes);
      if (!expected.applies) continue;
      const int64_t bands =
          repeats_of(program, position, sizes) / std::max<int64_t>(steps_around(launch, sizes), 1);
      const int64_t threads = target_.is_gpu() ? target_.multiprocessors : hardware_.threads;
      tuned.forecast_seconds = kLaunchSeconds + static_cast<double>(expected.cycles * bands) /
                                                    kCyclesPerSecond / static_cast<double>(threads);
      tuned.variant = design.suffix;
      // One thread runs all of a link's tasks in a band.
      const auto [entry, is_new] =
          tuners_.try_emplace({key.structure, design.suffix, tuned.bucket}, kernel, design, target_,
                              sizes, bands > 1 ? 1 : hardware_.threads, strategy_, tuned.bucket,
                              records_.trials(hardware_, key.structure));
      tuned.tuner = &entry->second;
      tuned.owns_tuner = is_new;
      break;
    }
  }
}

std::vector<int> TuningRun::rewarding_kernels() const {
  std::map<const KernelTuner*, double> rewards;
  for (const TunedKernel& kernel : kernels_) {
    if (kernel.tuner == nullptr) continue;
    // On a card, the measured time is that of the whole model.
    const auto measured = target_.is_gpu() ? std::nullopt : kernel.tuner->default_seconds();
    rewards[kernel.tuner] += static_cast<double>(kernel.launches) *
                             measured.value_or(kernel.forecast_seconds) * kernel.tuner->promise();
  }
  std::multimap<double, int, std::greater<>> ranked;
  for (int i = 0; i < std::ssize(kernels_); ++i) {
    if (kernels_[i].owns_tuner && rewards[kernels_[i].tuner] > 0)
      ranked.emplace(rewards[kernels_[i].tuner], i);
  }
  std::vector<int> numbers;
  for (const auto& [reward, number] : ranked) {
    if (reward >= kLeastReward * ranked.begin()->first && numbers.size() < kMostMoves)
      numbers.push_back(number);
  }
  return numbers;
}

std::optional<Assignment> TuningRun::next_for_kernels(const std::vector<int>& numbers,
                                                      bool confirms) {
  Assignment assignment{{.plan = plan_tuner_.settled(), .is_confirmation = confirms}, {}};
  for (const int number : numbers) {
    const TunedKernel& kernel = kernels_[number];
    if (!kernel.owns_tuner) continue;
    const auto settings =
        confirms ? kernel.tuner->next_to_confirm() : kernel.tuner->next_candidate();
    if (!settings) continue;
    assignment.request.moves.push_back({number, kernel.structure, kernel.variant, *settings});
    assignment.trials.push_back({kernel.bucket, kernel.variant, *settings});
    if (target_.is_gpu()) break;
  }
  return assignment.trials.empty() ? std::nullopt : std::optional(assignment);
}

std::optional<Assignment> TuningRun::next(Stage stage) {
  std::optional<Assignment> assignment;
  if (!program_) {
    assignment = next_for_plan(stage);
    // A request with no candidate still tells the sizes that depend on data.
    if (!assignment && std::exchange(has_guesses_, false))
      assignment = Assignment{{plan_tuner_.settled()}, {}};
    if (!assignment && is_waiting()) return std::nullopt;
    if (!assignment) make_kernel_tuners();
  }
  if (!assignment && !retries_.empty()) {
    assignment = std::move(retries_.front());
    retries_.pop_front();
  }
  std::vector<int> all(kernels_.size());
  std::iota(all.begin(), all.end(), 0);
  if (!assignment && stage == Stage::Confirming) assignment = next_for_kernels(all, true);
  for (std::vector<int> numbers; !assignment && !(numbers = rewarding_kernels()).empty();)
    assignment = next_for_kernels(numbers, false);
  if (!assignment) assignment = next_for_kernels(all, true);
  if (assignment) ++outstanding_;
  return assignment;
}

void TuningRun::retry_in_halves(const Assignment& assignment) {
  const auto half = std::ssize(assignment.trials) / 2;
  Assignment first = assignment;
  Assignment second = assignment;
  first.trials.resize(half);
  first.request.moves.resize(half);
  second.trials.erase(second.trials.begin(), second.trials.begin() + half);
  second.request.moves.erase(second.request.moves.begin(), second.request.moves.begin() + half);
  retries_.insert(retries_.begin(), {first, second});
}

int64_t TuningRun::finish(const Assignment& assignment, const std::optional<Answer>& answer) {
  --outstanding_;
  if (!answer) return 0;
  const MeasureRequest& request = assignment.request;
  if (!answer->computed.empty()) computed_ = answer->computed;
  // Any one of the candidates may have spoilt the rest.
  const bool has_lost = request.is_confirmation && median_ratio(answer->whole) > 1;
  if (assignment.trials.size() > 1 && (has_lost || !answer->failure.empty())) {
    retry_in_halves(assignment);
    return 0;
  }
  for (size_t i = 0; i < assignment.trials.size(); ++i) {
    // A step is kept on its first measurement, since the whole plan is confirmed later.
    Trial trial = judge(assignment.trials[i], *answer, i, request.is_confirmation || request.rival);
    if (request.rival) {
      records_.add(hardware_, model_key_.structure, trial);
      plan_tuner_.observe(trial);
    } else {
      records_.add(hardware_, request.moves[i].structure, trial);
      kernels_[request.moves[i].kernel].tuner->observe(trial);
    }
  }
  return std::ssize(assignment.trials);
}

std::vector<Finding> TuningRun::findings() {
  if (!program_) make_kernel_tuners();
  std::vector<Finding> found;
  const std::string sizes = describe(subject_.sizes);
  for (size_t i = 0; i < kernels_.size(); ++i) {
    const TunedKernel& kernel = kernels_[i];
    Finding& finding = found.emplace_back(
        Finding{hardware_, program_.value().kernels[i].name, sizes, kernel.launches});
    if (kernel.tuner == nullptr) continue;
    finding.before = kernel.tuner->default_seconds();
    add_outcomes(finding, kernel.tuner->trials(), kernel.tuner->best());
  }
  if (!plan_tuner_.trials().empty()) {
    Finding& finding = found.emplace_back(Finding{hardware_, "fusion", sizes});
    const std::optional<Trial>& best = plan_tuner_.best();
    finding.is_fusion = true;
    if (best) finding.before = best->default_seconds;
    add_outcomes(finding, plan_tuner_.trials(), best ? &*best : nullptr);
  }
  return found;
}

}  // namespace braze::tuning
