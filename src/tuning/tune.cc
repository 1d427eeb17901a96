#include "tuning/tune.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <thread>

#include "frontend/passes/passes.h"
#include "ir/diagnostics.h"
#include "ir/interruption.h"
#include "tuning/clock.h"
#include "tuning/tuning_run.h"

namespace braze::tuning {
namespace {

/// No new close call in fusion is measured after this share of the budget.
constexpr double kFusionShare = 0.25;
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

std::vector<SymbolValues> samples_of(const Graph& graph, const std::vector<InputShapes>& inputs) {
  if (inputs.empty()) return sample_sizes(graph);
  std::vector<SymbolValues> samples;
  for (const InputShapes& shapes : inputs) {
    const SymbolValues sizes = sizes_from(graph, shapes);
    if (std::ranges::count(samples, sizes) == 0) samples.push_back(sizes);
  }
  return samples;
}

/// Hands each worker assignments from the TuningRun for its hardware, until time or work runs out.
class Dispatcher {
 public:
  Dispatcher(const Model& model, const TuneOptions& options)
      : options_(options),
        source_(infer_shapes(Builder::of(model))),
        samples_(samples_of(source_, options.inputs)),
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
    if (tuning_runs_.empty()) refuse("no tuning worker could start: {}", last_start_failure_);
    Report report{{}, measured_};
    for (auto& [hardware, tuning_run] : tuning_runs_)
      std::ranges::move(tuning_run.findings(), std::back_inserter(report.findings));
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
      TuningRun& tuning_run =
          tuning_runs_
              .try_emplace(greeting->hardware, source_, samples_, greeting->hardware, target,
                           records_, options_.strategy)
              .first->second;
      while (true) {
        const auto assignment = wait_for_work(tuning_run, lock);
        if (!assignment) return;
        lock.unlock();
        const auto began = Clock::now();
        const auto answer =
            ask(worker, {options_.target, assignment->request}, options_.time_limit);
        lock.lock();
        tuning_run.finish(*assignment, answer, seconds_since(began));
        changed_.notify_all();
        if (!answer) break;
        ++measured_;
        losses = 0;
      }
    }
  }

  /// Blocks until there is an assignment. Returns nothing once there will be no more.
  std::optional<Assignment> wait_for_work(TuningRun& tuning_run,
                                          std::unique_lock<std::mutex>& lock) {
    for (; !is_over(); changed_.wait_for(lock, kHeartbeat)) {
      auto assignment = tuning_run.next(seconds_since(start_) < kFusionShare * options_.budget);
      if (assignment || !tuning_run.is_waiting()) return assignment;
    }
    return std::nullopt;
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
  const std::vector<SymbolValues> samples_;

  /// Guards the members below.
  std::mutex mutex_;
  std::condition_variable changed_;
  Records records_;
  std::map<Hardware, TuningRun> tuning_runs_;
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
