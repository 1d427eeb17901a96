#include "runtime/threads/launch_queue.h"

#include <algorithm>

namespace braze::runtime {
namespace {

constexpr size_t kMostLaunches = 1024;
constexpr size_t kUsualWords = 16 * kMostLaunches;

}  // namespace

int CpuLaunch::width(int limit) const {
  return static_cast<int>(
      std::clamp<int64_t>(std::min(tasks, cycles / kCyclesPerThread), 1, limit));
}

int64_t CpuLaunch::tasks_in(int64_t length) const {
  return std::max<int64_t>(tasks / std::max<int64_t>(cycles / length, 1), 1);
}

bool CpuLaunch::follows(const CpuLaunch& earlier) const {
  const int64_t distance = number - earlier.number;
  return distance < 1 || distance > BRAZE_LAUNCH_WINDOW || (after >> (distance - 1) & 1) != 0;
}

bool LaunchQueue::has_room_for(size_t word_count) const {
  return is_empty() ||
         (entries_.size() < kMostLaunches && words_.size() + word_count <= words_.capacity());
}

void LaunchQueue::add(CpuLaunch launch, size_t word_count) {
  // Launches point into the words, which may therefore move only while there are none.
  if (is_empty()) words_.reserve(std::max(word_count, kUsualWords));
  if (word_count > 0) {
    const auto* words = static_cast<const int64_t*>(launch.arguments);
    launch.arguments = &*words_.insert(words_.end(), words, words + word_count);
  }
  entries_.push_back({launch});
  if (launch.is_tiny()) return;
  cycles_ += std::min(launch.cycles, INT64_MAX / int64_t{kMostLaunches});
  if (launch.follows(last_large_)) abreast_ = 0;
  abreast_ += std::min(launch.cycles, launch.width(BRAZE_MOST_THREADS) * kCyclesPerThread);
  most_abreast_ = std::max(most_abreast_, abreast_);
  last_large_ = launch;
}

void LaunchQueue::open(const Team& team) {
  // Only runs that are stopped early can use up the numbers.
  if (tasks_so_far_ > INT64_MAX / 2) {
    cursors_.clear();
    tasks_so_far_ = 0;
  }
  cursors_per_share_ = entries_.size() + kCacheSeparation / sizeof(int64_t);
  cursors_.resize(std::max(cursors_.size(), team.seats * cursors_per_share_));
  for (Entry& entry : entries_) {
    entry.first_task = tasks_so_far_;
    entry.shares = entry.width(team.seats);
    entry.unfinished_tasks = entry.tasks;
    tasks_so_far_ += entry.tasks;
  }
  team_ = team;
  fegetmode(&float_mode_);
  is_stopped_.store(false, std::memory_order_relaxed);
}

void LaunchQueue::clear() {
  entries_.clear();
  words_.clear();
  cycles_ = abreast_ = most_abreast_ = 0;
}

}  // namespace braze::runtime
