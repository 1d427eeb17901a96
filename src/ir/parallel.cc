#include "ir/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <system_error>
#include <vector>

#include "braze/error.h"
#include "ir/interruption.h"
#include "support/signals_blocked.h"

namespace braze {
namespace {

/// Ends a job whose result nobody wants any more.
struct Abandoned {};

class Jobs {
 public:
  Jobs(size_t count, const std::function<void(size_t)>& job) : job_(job), failures_(count) {}

  /// Only an Error is kept: anything else means that the whole task is over.
  void work() {
    for (size_t i = next_++; i < failures_.size(); i = next_++) {
      try {
        poll_interruption();
        job_(i);
      } catch (const Error&) {
        failures_[i] = std::current_exception();
        next_ = failures_.size();
      }
    }
  }

  void help() {
    const InterruptionScope scope([this] {
      if (is_abandoned_) throw Abandoned();
    });
    work();
  }

  void abandon() {
    next_ = failures_.size();
    is_abandoned_ = true;
  }

  void rethrow() const {
    for (const std::exception_ptr& failure : failures_) {
      if (failure) std::rethrow_exception(failure);
    }
  }

 private:
  const std::function<void(size_t)>& job_;
  std::vector<std::exception_ptr> failures_;
  std::atomic<size_t> next_ = 0;
  std::atomic<bool> is_abandoned_ = false;
};

/// As many as the system will start, up to `count`.
std::vector<std::future<void>> start_helpers(Jobs& jobs, size_t count) {
  std::vector<std::future<void>> helpers;
  helpers.reserve(count);
  // A new thread inherits its creator's signal mask.
  const SignalsBlocked blocked;
  try {
    while (helpers.size() < count)
      helpers.push_back(std::async(std::launch::async, &Jobs::help, &jobs));
    return helpers;
  } catch (const std::system_error&) {
    return helpers;
  }
}

}  // namespace

void parallel_for(size_t count, int threads, const std::function<void(size_t)>& job) {
  constexpr std::chrono::milliseconds kTimeBetweenPolls(20);
  if (count == 0) return;
  Jobs jobs(count, job);
  std::vector<std::future<void>> helpers =
      start_helpers(jobs, std::min<size_t>(threads, count) - 1);
  try {
    jobs.work();
    for (std::future<void>& helper : helpers) {
      while (helper.wait_for(kTimeBetweenPolls) != std::future_status::ready) poll_interruption();
      helper.get();
    }
  } catch (...) {
    jobs.abandon();
    throw;
  }
  jobs.rethrow();
}

}  // namespace braze
