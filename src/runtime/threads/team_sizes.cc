#include "runtime/threads/team_sizes.h"

#include <algorithm>
#include <bit>

namespace braze::runtime {
namespace {

/// A burst lets caches fill, and sleeping workers wake, before it ends.
constexpr int kRunsInABurst = 4;
constexpr int64_t kCyclesInABurst = 1'000'000;
constexpr int kLongestRest = 128;
/// The rival has to be this much faster, so that noise changes nothing.
constexpr double kWinningRatio = 0.93;
constexpr int64_t kLongStretchCyclesPerThread = 2'000'000;

}  // namespace

int TeamSize::choose(int wanted) const {
  return std::max(wanted >> (phase_ == TimingRival ? rival_ : halvings_), 1);
}

void TeamSize::observe(int wanted, int64_t cycles, std::chrono::nanoseconds time) {
  const double pace = static_cast<double>(time.count()) / static_cast<double>(cycles);
  pace_ = runs_ == 0 ? pace : std::min(pace_, pace);
  cycles_ += cycles;
  if (++runs_ < kRunsInABurst || cycles_ < kCyclesInABurst) return;
  runs_ = 0;
  cycles_ = 0;
  end_burst(wanted);
}

void TeamSize::end_burst(int wanted) {
  if (phase_ == Resting) {
    if (++rested_ >= rest_) phase_ = TimingPresent;
    return;
  }
  if (phase_ == TimingPresent) {
    present_pace_ = pace_;
    // Fewer and more threads take turns as the rival, where both are possible.
    const bool tries_fewer = choose(wanted) > 1 && (halvings_ == 0 || rival_ <= halvings_);
    rival_ = std::max(halvings_ + (tries_fewer ? 1 : -1), 0);
    phase_ = TimingRival;
    return;
  }
  const bool has_won = pace_ < kWinningRatio * present_pace_;
  if (has_won) halvings_ = rival_;
  rest_ = has_won ? kLeastRest : std::min(2 * rest_, kLongestRest);
  rested_ = 0;
  phase_ = Resting;
}

TeamSize* TeamSizes::find(braze_kernel first, int64_t cycles, int wanted) {
  if (wanted < 2 || cycles / wanted > kLongStretchCyclesPerThread) return nullptr;
  // Costs within about a quarter of each other share an entry.
  const int scale = std::max<int>(std::bit_width(static_cast<uint64_t>(cycles)) - 3, 0);
  const uint64_t rough = static_cast<uint64_t>(cycles) >> scale << scale;
  constexpr uint64_t kMixer = 0x9E3779B97F4A7C15;
  const uint64_t key = (reinterpret_cast<uint64_t>(first) * kMixer + rough + wanted) * kMixer;
  Entry& entry = entries_[(key >> 32) % entries_.size()];
  if (entry.key != key) entry = {key, {}};
  return &entry.size;
}

}  // namespace braze::runtime
