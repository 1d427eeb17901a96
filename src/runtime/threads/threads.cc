#include "runtime/threads/threads.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <new>
#include <string_view>
#include <vector>

#include "runtime/host.h"
#include "runtime/threads/openmp.h"
#include "runtime/threads/worker_pool.h"

namespace braze::runtime {
namespace {

constexpr int kMostThreads = 1024;
/// The least work for each thread. With less, involving a thread costs more time than it saves.
constexpr int64_t kCyclesPerThread = 12'000;

/// A forked child must avoid libgomp, which would wait for ever for the parent's threads.
bool is_forked_child = false;

class HelperThreads {
 public:
  void run(const CpuLaunch& launch, int thread_count, ThreadLimit limit, Helpers helpers) {
    const bool use_openmp = helpers == Helpers::OpenMP && openmp_serves(limit);
    if (use_openmp) thread_count = std::min(thread_count, openmp_.team_size());
    if (std::ssize(shares_) < thread_count) shares_ = std::vector<TaskShare>(thread_count);

    const Job job(launch, std::span(shares_).first(thread_count));
    if (use_openmp) {
      openmp_.run(job);
    } else {
      workers_.run(job);
    }
  }

 private:
  // Never asks for more threads than the host's OpenMP team has. `is_forked_child` misses a child
  // that was forked before this library was loaded; only a team of one is safe there, and such a
  // host sets that size itself.
  bool openmp_serves(ThreadLimit limit) {
    return !is_forked_child && openmp_.is_loaded() &&
           (!limit.is_explicit || limit.count <= openmp_.team_size());
  }

  OpenMP openmp_;
  WorkerPool workers_;
  std::vector<TaskShare> shares_;
};

/// A ThreadLimit that fits one atomic word. Its count is 0 until the limit is first read or set.
struct alignas(8) PackedLimit {
  int32_t count;
  int32_t is_explicit;
};
std::atomic<PackedLimit> current_limit;

/// Only the thread that set `helpers_are_busy` may touch `helper_threads`, which is made on first
/// use.
alignas(kCacheSeparation) std::atomic<bool> helpers_are_busy;
HelperThreads* helper_threads;

/// A child has none of its parent's threads, and may have been forked in the middle of a launch.
[[gnu::constructor]] void abandon_helpers_in_forked_children() {
  pthread_atfork(nullptr, nullptr, [] {
    is_forked_child = true;
    helper_threads = nullptr;
    helpers_are_busy = false;
  });
}

/// Returns false, having run nothing, if the helpers are busy or memory runs out.
bool try_with_helpers(const CpuLaunch& launch, int thread_count, ThreadLimit limit,
                      Helpers helpers) {
  if (helpers_are_busy.exchange(true, std::memory_order_acquire)) return false;
  bool ran = true;
  try {
    if (helper_threads == nullptr) helper_threads = new HelperThreads;
    helper_threads->run(launch, thread_count, limit, helpers);
  } catch (const std::bad_alloc&) {
    ran = false;
  }
  helpers_are_busy.store(false, std::memory_order_release);
  return ran;
}

/// The value of BRAZE_NUM_THREADS, or 0 unless it holds a whole number.
int count_from_environment() {
  const char* variable = std::getenv("BRAZE_NUM_THREADS");
  const std::string_view text = variable != nullptr ? variable : "";
  int count = 0;
  return std::from_chars(text.begin(), text.end(), count).ptr == text.end() ? count : 0;
}

PackedLimit choose_limit(int count) {
  if (count < 1) count = count_from_environment();
  const bool is_explicit = count >= 1;
  return {std::min(is_explicit ? count : usable_processors(), kMostThreads), is_explicit};
}

}  // namespace

ThreadLimit thread_limit() {
  PackedLimit limit = current_limit;
  if (limit.count == 0) {
    current_limit.compare_exchange_strong(limit, choose_limit(0));
    limit = current_limit;
  }
  return {limit.count, limit.is_explicit != 0};
}

ThreadLimit thread_limit(const braze_run_options& options) {
  if ((options.flags & BRAZE_RUN_SETS_THREADS) == 0 || options.threads < 1) return thread_limit();
  return {static_cast<int>(std::min<int64_t>(options.threads, kMostThreads)), true};
}

void set_thread_limit(int count) { current_limit = choose_limit(count); }

void run_tasks(const CpuLaunch& launch, ThreadLimit limit, Helpers helpers) noexcept {
  if (launch.tasks <= 0 || launch.poll.has_stopped()) return;
  const auto thread_count =
      std::min<int64_t>({limit.count, launch.tasks, launch.cycles / kCyclesPerThread});
  if (thread_count > 1 && try_with_helpers(launch, static_cast<int>(thread_count), limit, helpers))
    return;
  if (launch.cycles > 2 * kCyclesBetweenPolls) {
    TaskShare all;
    return Job(launch, {&all, 1}).work(0);
  }
  launch.kernel(launch.arguments, 0, launch.tasks, launch.scratch);
  launch.poll.count(launch.cycles);
}

}  // namespace braze::runtime
