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
#include "tuning/campaign.h"
#include "tuning/clock.h"

namespace braze::tuning {
namespace {

/// Of the budget, at most.
constexpr double kFusionShare = 0.25;
/// A worker that is lost so often in a row is given up.
constexpr int kMostLosses = 3;
/// For a worker to start, and to compile and run next to nothing.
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

std::vector<Sizes> samples_of(const Graph& graph, const std::vector<InputShapes>& inputs) {
  if (inputs.empty()) return sample_sizes(graph);
  std::vector<Sizes> samples;
  for (const InputShapes& shapes : inputs) {
    const Sizes sizes = sizes_from(graph, shapes);
    if (std::ranges::count(samples, sizes) == 0) samples.push_back(sizes);
  }
  return samples;
}

class Tuner {
 public:
  Tuner(const Model& model, const TuneOptions& options)
      : options_(options),
        source_(infer_shapes(Builder::of(model))),
        samples_(samples_of(source_, options.inputs)),
        records_(records_file(options), Records::Use::Write) {}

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
    if (campaigns_.empty()) refuse("no tuning worker could start: {}", last_excuse_);
    Report report{{}, measured_};
    for (auto& [hardware, campaign] : campaigns_)
      std::ranges::move(campaign.findings(), std::back_inserter(report.findings));
    return report;
  }

 private:
  /// The first failure stops all work.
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
        last_excuse_ = greeting ? greeting->failure : "it was lost";
        if (greeting || is_over()) return;
        continue;
      }
      Target target = greeting->target;
      target.precision = options_.precision;
      Campaign& campaign = campaigns_
                               .try_emplace(greeting->hardware, source_, samples_,
                                            greeting->hardware, target, records_, options_.strategy)
                               .first->second;
      while (true) {
        const auto assignment = wait_for_work(campaign, lock);
        if (!assignment) return;
        lock.unlock();
        const auto began = Clock::now();
        const auto answer = ask(worker, {options_.target, assignment->job}, options_.time_limit);
        lock.lock();
        campaign.finish(*assignment, answer, seconds_since(began));
        changed_.notify_all();
        if (!answer) break;
        ++measured_;
        losses = 0;
      }
    }
  }

  /// Nothing once there will be no more.
  std::optional<Assignment> wait_for_work(Campaign& campaign, std::unique_lock<std::mutex>& lock) {
    for (; !is_over(); changed_.wait_for(lock, kHeartbeat)) {
      auto assignment = campaign.next(seconds_since(start_) < kFusionShare * options_.budget);
      if (assignment || !campaign.is_waiting()) return assignment;
    }
    return std::nullopt;
  }

  /// Stops waiting for a local worker once anything has failed, as Ctrl-C makes `watch` do.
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
  const std::vector<Sizes> samples_;

  /// Guards all that follows.
  std::mutex mutex_;
  std::condition_variable changed_;
  Records records_;
  std::map<Hardware, Campaign> campaigns_;
  int64_t busy_ = 0;
  int64_t measured_ = 0;
  std::string last_excuse_ = "there is none";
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
  return Tuner(model, options).run(workers);
}

}  // namespace braze::tuning
