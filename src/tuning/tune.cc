#include "tuning/tune.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <mutex>
#include <thread>

#include "frontend/passes/passes.h"
#include "ir/diagnostics.h"
#include "ir/interruption.h"
#include "tuning/clock.h"
#include "tuning/tuning_run.h"

namespace braze::tuning {
namespace {

/// The shares of the time for one set of sizes after which its plan is settled, and after which the
/// best candidates so far are confirmed.
constexpr double kPlanShare = 0.3;
constexpr double kSearchShare = 0.85;
/// A worker that is lost this many times in a row is dropped.
constexpr int kMostLosses = 3;
/// The time limit for a worker to start, and to compile and run a trivial model.
constexpr double kGreetingSeconds = 120;
constexpr std::chrono::milliseconds kHeartbeat(200);

class ProgressBar {
 public:
  explicit ProgressBar(bool is_wanted) : is_shown_(is_wanted && isatty(STDERR_FILENO) != 0) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (is_shown_) std::fputs("\r\x1b[K", stderr);
  }

  void draw(double seconds, double budget, int64_t measured) const {
    constexpr double kWidth = 30;
    if (!is_shown_) return;
    const auto done = static_cast<size_t>(std::min(seconds / budget, 1.0) * kWidth);
    fmt::print(stderr, "\r[{:{}}] {:.0f} of {:.0f} s, {} measurements\x1b[K",
               std::string(done, '#'), static_cast<int>(kWidth), seconds, budget, measured);
  }

 private:
  bool is_shown_;
};

std::filesystem::path records_file(const TuneOptions& options) {
  std::filesystem::path file = Records::locate(options.records);
  if (file.empty()) refuse("tuning needs a file for its records");
  return file;
}

std::vector<Subject> subjects_of(const Graph& graph, const TuneOptions& options) {
  const ModelOutline outline = outline_of(graph);
  std::vector<Subject> subjects;
  if (options.inputs.empty()) {
    for (const SymbolValues& sizes : sample_sizes(graph))
      subjects.push_back({outline, options.precision, sizes});
  }
  for (const auto& [shapes, elements] : options.inputs) {
    Subject subject{outline, options.precision, sizes_from(graph, shapes), elements};
    if (std::ranges::count(subjects, subject) == 0) subjects.push_back(std::move(subject));
  }
  return subjects;
}

/// The tuning for one kind of hardware. Its runs, one for each subject, come one after another, so
/// that a worker holds only one model at a time.
struct Campaign {
  Target target;
  std::deque<TuningRun> runs = {};
  /// When the last of `runs` started, and how long its latest measurement took.
  double start = 0;
  double last_seconds = 0;
};

/// Hands each worker assignments from the Campaign for its hardware, until time or work runs out.
class Dispatcher {
 public:
  Dispatcher(const Model& model, const TuneOptions& options)
      : options_(options),
        source_(infer_shapes(Builder::of(model))),
        subjects_(subjects_of(source_, options)),
        records_(records_file(options), Records::Mode::Write) {}

  Report run(const std::vector<Worker>& workers) && {
    {
      busy_ = std::ssize(workers);
      std::vector<std::jthread> threads;
      threads.reserve(workers.size());
      for (const Worker& worker : workers) {
        threads.emplace_back([&] {
          attempt([&] { drive(worker); });
          const std::scoped_lock lock(mutex_);
          --busy_;
          changed_.notify_all();
        });
      }
      attempt([&] { watch(); });
    }
    if (failure_) std::rethrow_exception(failure_);
    if (campaigns_.empty()) refuse("no tuning worker could start: {}", last_start_failure_);
    Report report{{}, measured_};
    for (auto& [hardware, campaign] : campaigns_) {
      for (TuningRun& run : campaign.runs)
        std::ranges::move(run.findings(), std::back_inserter(report.findings));
    }
    return report;
  }

 private:
  /// Runs `action`. The first exception on any thread stops all work, and `run` rethrows it.
  void attempt(const std::function<void()>& action) {
    try {
      action();
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
      changed_.notify_all();
    }
  }

  void watch() {
    const ProgressBar bar(options_.shows_progress);
    while (true) {
      poll_interruption();
      std::unique_lock lock(mutex_);
      bar.draw(seconds_since(start_), options_.budget, measured_);
      if (changed_.wait_for(lock, kHeartbeat, [&] { return busy_ == 0 || failure_; })) return;
    }
  }

  void drive(const Worker& worker) {
    for (int losses = 0; losses < kMostLosses; ++losses) {
      const auto greeting = ask(worker, {options_.target}, kGreetingSeconds);
      std::unique_lock lock(mutex_);
      if (!greeting || !greeting->failure.empty()) {
        last_start_failure_ = greeting ? greeting->failure : "it was lost";
        if (greeting || is_over()) return;
        continue;
      }
      Target target = greeting->target;
      target.precision = options_.precision;
      Campaign& campaign = campaigns_.try_emplace(greeting->hardware, target).first->second;
      // Even with no time left, the report lists the kernels.
      if (campaign.runs.empty()) start_run(campaign, greeting->hardware);
      while (true) {
        const auto work = wait_for_work(campaign, greeting->hardware, lock);
        if (!work) return;
        const auto& [run, assignment] = *work;
        lock.unlock();
        const auto began = Clock::now();
        const auto answer = ask(worker, {options_.target, &run->subject(), assignment.request},
                                options_.time_limit);
        lock.lock();
        campaign.last_seconds = seconds_since(began);
        measured_ += run->finish(assignment, answer);
        changed_.notify_all();
        if (!answer) break;
        losses = 0;
      }
    }
  }

  /// Blocks until there is an assignment. Returns nothing once there will be no more.
  std::optional<std::pair<TuningRun*, Assignment>> wait_for_work(
      Campaign& campaign, const Hardware& hardware, std::unique_lock<std::mutex>& lock) {
    while (!is_over()) {
      TuningRun& run = campaign.runs.back();
      if (const auto stage = stage_of(campaign)) {
        if (auto assignment = run.next(*stage)) return std::pair(&run, *std::move(assignment));
      }
      if (run.is_waiting()) {
        changed_.wait_for(lock, kHeartbeat);
      } else if (campaign.runs.size() < subjects_.size()) {
        start_run(campaign, hardware);
      } else {
        break;
      }
    }
    return std::nullopt;
  }

  void start_run(Campaign& campaign, const Hardware& hardware) {
    campaign.start = seconds_since(start_);
    campaign.runs.emplace_back(source_, subjects_[campaign.runs.size()], hardware, campaign.target,
                               records_, options_.strategy,
                               options_.pins_sizes && !options_.inputs.empty());
  }

  /// The last run has an equal share of the time that was left. Returns nothing once that is spent.
  [[nodiscard]] std::optional<Stage> stage_of(const Campaign& campaign) const {
    const auto sharers = static_cast<double>(subjects_.size() - campaign.runs.size() + 1);
    const double share = (options_.budget - campaign.start) / sharers;
    const double spent = seconds_since(start_) - campaign.start;
    if (spent >= share) return std::nullopt;
    if (spent < kPlanShare * share) return Stage::Plan;
    // A confirmation has to start in time, even after a slow measurement.
    const bool is_late = spent > std::min(kSearchShare * share, share - 2 * campaign.last_seconds);
    return is_late ? Stage::Confirming : Stage::Kernels;
  }

  /// Returns nothing if the worker was lost. The wait for a local worker ends early if another
  /// thread fails, as `watch` does on Ctrl-C.
  std::optional<Answer> ask(const Worker& worker, const Question& question, double limit) {
    const InterruptionScope scope([&] {
      const std::scoped_lock lock(mutex_);
      if (failure_) std::rethrow_exception(failure_);
    });
    const auto bytes = worker(encode(question), limit);
    return bytes ? std::optional(decode_answer(*bytes)) : std::nullopt;
  }

  [[nodiscard]] bool is_over() const {
    return failure_ || seconds_since(start_) >= options_.budget;
  }

  const TuneOptions& options_;
  const Clock::time_point start_ = Clock::now();
  const Graph source_;
  const std::vector<Subject> subjects_;

  /// Guards the members below.
  std::mutex mutex_;
  std::condition_variable changed_;
  Records records_;
  std::map<Hardware, Campaign> campaigns_;
  int64_t busy_ = 0;
  int64_t measured_ = 0;
  std::string last_start_failure_ = "there is none";
  std::exception_ptr failure_;
};

}  // namespace

Report tune(const Model& model, const TuneOptions& options, const std::vector<Worker>& workers) {
  for (const double seconds : {options.budget, options.time_limit}) {
    if (!std::isfinite(seconds) || seconds <= 0)
      refuse("a budget or a time limit cannot be {} s", seconds);
  }
  if (options.target.find(',') != std::string::npos)
    refuse("only one target can be tuned at a time, got '{}'", options.target);
  return Dispatcher(model, options).run(workers);
}

}  // namespace braze::tuning
