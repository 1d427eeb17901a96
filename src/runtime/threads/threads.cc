#include "runtime/threads/threads.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <memory>
#include <string_view>

#include "runtime/host.h"
#include "runtime/threads/openmp.h"
#include "runtime/threads/turn.h"
#include "runtime/threads/worker_pool.h"

namespace braze::runtime {
namespace {

/// A forked child must avoid libgomp, which would wait for ever for the parent's threads.
bool is_forked_child = false;

/// Only the thread that set `openmp_is_busy` may touch `openmp`. Each caller would get a whole team
/// of libgomp's, so any other caller uses the runtime's own threads.
alignas(kCacheSeparation) std::atomic<bool> openmp_is_busy;
OpenMP openmp;

[[gnu::constructor]] void avoid_openmp_in_forked_children() {
  pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
}

/// Calls `use` and returns its result, unless `openmp` is busy or cannot be used.
bool with_openmp(auto use) {
  if (is_forked_child || openmp_is_busy.exchange(true, std::memory_order_acquire)) return false;
  const auto release = [](std::atomic<bool>* flag) {
    flag->store(false, std::memory_order_release);
  };
  const std::unique_ptr<std::atomic<bool>, decltype(release)> claim(&openmp_is_busy);
  return openmp.is_loaded() && use();
}

// Never asks for more threads than the host's OpenMP team has. `is_forked_child` misses a child
// that was forked before this library was loaded; only a team of one is safe there, and such a host
// sets that size itself.
bool try_on_openmp(LaunchQueue& queue, Team team, int least_team_size) {
  return with_openmp([&] {
    if (openmp.team_size() < least_team_size) return false;
    team.seats = std::min(team.seats, openmp.team_size());
    queue.open(team);
    openmp.work_through(queue);
    return true;
  });
}

/// A ThreadLimit that fits one atomic word. Its count is 0 until the limit is first read or set.
struct alignas(8) PackedLimit {
  int32_t count;
  int32_t is_explicit;
};
std::atomic<PackedLimit> current_limit;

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
  return {std::min(is_explicit ? count : usable_processors(), BRAZE_MOST_THREADS), is_explicit};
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
  return {static_cast<int>(std::min<int64_t>(options.threads, BRAZE_MOST_THREADS)), true};
}

void set_thread_limit(int count) { current_limit = choose_limit(count); }

int expected_threads(ThreadLimit limit, Helpers helpers) {
  int count = Turn::allowance(limit.count);
  if (helpers == Helpers::OpenMP && !limit.is_explicit)
    with_openmp([&] {
      count = std::min(count, openmp.team_size());
      return true;
    });
  return count;
}

void run_queue(LaunchQueue& queue, Team team, bool is_explicit, Helpers helpers, TeamSizes* sizes) {
  using Clock = std::chrono::steady_clock;
  if (queue.is_empty() || team.poll->has_stopped()) return queue.clear();
  const int least_team_size = is_explicit ? team.seats : 1;
  const int wanted = queue.useful_threads(team.seats);
  // A run that shares the processors with others says nothing about its own best size.
  TeamSize* size = sizes != nullptr && team.allowance(wanted) == wanted
                       ? sizes->find(queue.first_kernel(), queue.cycles(), wanted)
                       : nullptr;
  team.seats = size != nullptr ? size->choose(wanted) : wanted;
  const auto start = size != nullptr ? Clock::now() : Clock::time_point();
  if (helpers == Helpers::Own || team.allowance(team.seats) == 1 ||
      !try_on_openmp(queue, team, least_team_size)) {
    queue.open(team);
    work_with_pool(queue);
  }
  if (size != nullptr) size->observe(wanted, queue.cycles(), Clock::now() - start);
  queue.clear();
}

}  // namespace braze::runtime
