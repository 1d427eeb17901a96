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
/// With less work than this, a thread saves less time than it takes to call it in.
constexpr int64_t kCyclesPerThread = 12'000;

/// In a child, libgomp would wait for ever for threads that only the parent has.
bool is_forked_child = false;

class Team {
 public:
  void run(const Launch& launch, int members, ThreadLimit limit, Helpers helpers) {
    const bool use_openmp = helpers == Helpers::OpenMP && openmp_serves(limit);
    if (use_openmp) members = std::min(members, openmp_.team_size());
    if (std::ssize(shares_) < members) shares_ = std::vector<Share>(members);

    const Job job(launch, std::span(shares_).first(members));
    if (use_openmp) {
      openmp_.run(job);
    } else {
      workers_.run(job);
    }
  }

 private:
  // The host's team is never made larger. A child that was forked before this library was loaded
  // is not known as one, and there only a team of one is safe, which such a host asks for.
  bool openmp_serves(ThreadLimit limit) {
    return !is_forked_child && openmp_.is_loaded() &&
           (!limit.is_explicit || limit.count <= openmp_.team_size());
  }

  OpenMP openmp_;
  WorkerPool workers_;
  std::vector<Share> shares_;
};

/// Has a count of 0 until it is first read or set.
struct alignas(8) PackedLimit {
  int32_t count;
  int32_t is_explicit;
};
std::atomic<PackedLimit> current_limit;

/// Only the thread that set `team_is_busy` may touch `team`, which is made on first use.
alignas(kCacheSeparation) std::atomic<bool> team_is_busy;
Team* team;

/// A child has none of its parent's threads, and may have been forked in the middle of a launch.
[[gnu::constructor]] void abandon_team_in_forked_children() {
  pthread_atfork(nullptr, nullptr, [] {
    is_forked_child = true;
    team = nullptr;
    team_is_busy = false;
  });
}

/// Returns false if the team was busy or lacked memory, and then has run nothing.
bool try_on_team(const Launch& launch, int members, ThreadLimit limit, Helpers helpers) {
  if (team_is_busy.exchange(true, std::memory_order_acquire)) return false;
  bool ran = true;
  try {
    if (team == nullptr) team = new Team;
    team->run(launch, members, limit, helpers);
  } catch (const std::bad_alloc&) {
    ran = false;
  }
  team_is_busy.store(false, std::memory_order_release);
  return ran;
}

/// 0 unless the variable holds a whole number.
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

void set_thread_limit(int count) { current_limit = choose_limit(count); }

void run_tasks(const Launch& launch, ThreadLimit limit, Helpers helpers) noexcept {
  if (launch.tasks <= 0 || launch.poll.has_stopped()) return;
  const auto members =
      std::min<int64_t>({limit.count, launch.tasks, launch.cycles / kCyclesPerThread});
  if (members > 1 && try_on_team(launch, static_cast<int>(members), limit, helpers)) return;
  if (launch.cycles > 2 * kCyclesBetweenPolls) {
    Share all;
    return Job(launch, {&all, 1}).work(0);
  }
  launch.kernel(launch.arguments, 0, launch.tasks, launch.scratch);
  launch.poll.count(launch.cycles);
}

}  // namespace braze::runtime
