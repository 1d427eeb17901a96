#include "runtime/threads/taker.h"

#include <algorithm>
#include <utility>

namespace braze::runtime {
namespace {

/// A wait this long suggests that some share has no thread.
constexpr auto kTimeBeforeSearching = std::chrono::microseconds(10);
constexpr int kMostWatchers = 4;

}  // namespace

Taker::Taker(LaunchQueue& queue, int seat) : queue_(queue), team_(queue.team_), seat_(seat) {
  if (seat_ == 0) return;
  fegetmode(&own_float_mode_);
  fesetmode(&queue.float_mode_);
}

Taker::~Taker() {
  announce();
  if (seat_ != 0) fesetmode(&own_float_mode_);
}

bool Taker::should_leave() const {
  return queue_.is_stopped_.load(std::memory_order_relaxed) ||
         (seat_ != 0 && seat_ >= team_.allowance(team_.seats));
}

bool Taker::is_finished(Entry& entry) {
  return std::atomic_ref(entry.unfinished_tasks).load(std::memory_order_acquire) == 0;
}

bool Taker::any_ready(auto visit) {
  const std::span entries(queue_.entries_);
  while (oldest_ < entries.size() && is_finished(entries[oldest_])) ++oldest_;
  if (oldest_ == entries.size()) return false;
  if (visit(oldest_)) return true;

  // The unfinished launches before the one numbered `latest`, as in `CpuLaunch::after`.
  uint64_t pending = 0;
  int64_t latest = entries[oldest_].number;
  for (size_t position = oldest_ + 1; position < entries.size(); ++position) {
    Entry& entry = entries[position];
    if (entry.number - entries[oldest_].number > BRAZE_LAUNCH_WINDOW) break;
    if (entry.number == latest) continue;
    const uint64_t before = (pending << 1 | 1) << (entry.number - latest - 1);
    if ((before & entry.after) == 0) {
      if (is_finished(entry)) continue;
      if (visit(position)) return true;
    }
    pending = before;
    latest = entry.number;
  }
  return false;
}

bool Taker::step() {
  const uint32_t seen = queue_.progress_.value();
  if (should_leave()) return false;
  if (any_ready([&](size_t position) { return take_own_share(position); })) return true;
  if (oldest_ == queue_.entries_.size()) return false;
  announce();
  // Watching the launch itself saves a step, but many watchers would slow those who report to it.
  const auto has_progressed = [&] {
    return queue_.progress_.value() != seen ||
           (team_.seats <= kMostWatchers && is_finished(queue_.entries_[oldest_]));
  };
  if (spin_until(has_progressed, kTimeBeforeSearching) ||
      any_ready([&](size_t position) { return take_any_share(position); }))
    return true;
  if (!spin_until(has_progressed)) queue_.progress_.sleep_while(seen);
  return true;
}

bool Taker::stand_by() {
  const uint32_t seen = queue_.progress_.value();
  const auto is_any = [](size_t /*position*/) { return true; };
  if (seat_ >= team_.seats || queue_.is_stopped_ || !any_ready(is_any)) return false;
  if (should_leave()) queue_.progress_.sleep_while(seen);
  return true;
}

bool Taker::take_own_share(size_t position) {
  Entry& entry = queue_.entries_[position];
  if (entry.is_tiny()) {
    if (seat_ != 0) return false;
    run(entry, 0, entry.tasks);
    std::atomic_ref(entry.unfinished_tasks).store(0, std::memory_order_release);
    return has_news_ = true;
  }
  // The first seats will come to the oldest launch, and are the likeliest to have its data.
  if (position == oldest_ && seat_ >= entry.shares) return false;
  announce();
  // The caller wrote the next launch, so a helper would otherwise wait for it between the two.
  if (const Entry* next = &entry + 1; position + 1 < queue_.entries_.size()) {
    __builtin_prefetch(next + 1);
    __builtin_prefetch(next->arguments);
  }
  const int present = std::min(team_.allowance(team_.seats), entry.shares);
  const int own = seat_ < present ? seat_ * entry.shares / present : seat_ % entry.shares;
  int64_t done = 0;
  for (int i = 0; i < entry.shares; ++i) {
    const int64_t tasks = drain(position, (own + i) % entry.shares);
    if (tasks == 0) break;
    done += tasks;
  }
  return report(entry, done);
}

bool Taker::take_any_share(size_t position) {
  Entry& entry = queue_.entries_[position];
  if (entry.is_tiny()) return false;
  int64_t done = 0;
  for (int i = 0; i < entry.shares && done == 0; ++i)
    done = drain(position, (seat_ + i) % entry.shares);
  return report(entry, done);
}

// Relaxed order is enough: tasks are independent, and `unfinished_tasks` orders the launches.
int64_t Taker::drain(size_t position, int share) {
  const Entry& entry = queue_.entries_[position];
  const auto start_of = [&](int64_t i) {
    return i * (entry.tasks / entry.shares) + std::min(i, entry.tasks % entry.shares);
  };
  const int64_t first = start_of(share);
  const int64_t end = start_of(share + 1);
  const std::atomic_ref cursor = queue_.cursor(position, share);
  int64_t done = 0;
  for (int64_t seen = cursor.load(std::memory_order_relaxed); !should_leave();) {
    const int64_t begin = std::max(seen - entry.first_task, first);
    const int64_t left = end - begin;
    if (left <= 0) break;
    const int64_t wanted = entry.shares > 1 ? left / 2 : left;
    const int64_t piece = std::min(left, std::clamp(wanted, entry.tasks_in(kSmallestPieceCycles),
                                                    entry.tasks_in(kCyclesBetweenPolls)));
    const int64_t next = entry.first_task + begin + piece;
    if (!cursor.compare_exchange_weak(seen, next, std::memory_order_relaxed)) continue;
    run(entry, begin, begin + piece);
    done += piece;
    seen = next;
  }
  return done;
}

void Taker::run(const Entry& entry, int64_t begin, int64_t end) {
  entry.kernel(entry.arguments, begin, end, team_.scratch + seat_ * team_.scratch_stride);
  if (seat_ != 0) return;
  team_.poll->count(entry.cycles / entry.tasks * (end - begin));
  if (!team_.poll->has_stopped()) return;
  queue_.is_stopped_ = true;
  queue_.progress_.signal();
}

bool Taker::report(Entry& entry, int64_t tasks) {
  if (tasks == 0) return false;
  if (std::atomic_ref(entry.unfinished_tasks).fetch_sub(tasks, std::memory_order_acq_rel) == tasks)
    queue_.progress_.signal();
  return true;
}

void Taker::announce() {
  if (std::exchange(has_news_, false)) queue_.progress_.signal();
}

}  // namespace braze::runtime
