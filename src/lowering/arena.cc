#include "lowering/arena.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "ir/kernel/estimate.h"

namespace braze {
namespace {

/// How many of the bins that were freed last are tried for a tensor.
constexpr int kMostCandidates = 64;
/// A bin is far larger than a tensor from this ratio on, unless it is small anyway.
constexpr double kFarLarger = 8;
constexpr double kLargeBytes = 1 << 20;

/// The arena is a row of bins, each as large as the largest tensor that it ever holds.
class Arena {
 public:
  /// `largest_later` estimates the bytes of the largest tensor that is still to be placed.
  int take(const Index& bytes, double largest_later) {
    // A small tensor in a large bin might still be there when the next large one comes.
    const double far_larger = std::max(kFarLarger * estimate(bytes), kLargeBytes);
    const auto is_reserved = [&](int bin) {
      return largest_later > far_larger && estimate(sizes_[bin]) > far_larger;
    };
    // Prefer a bin that surely fits, then the nearest in size, then the last freed, which is
    // likeliest to be in the cache.
    const auto misfit = [&](int bin) {
      return std::tuple(is_reserved(bin), !prove_at_most(bytes, sizes_[bin]),
                        std::abs(estimate(sizes_[bin]) - estimate(bytes)));
    };
    auto recent = free_ | std::views::reverse | std::views::take(kMostCandidates);
    const int bin = free_.empty() ? -1 : std::ranges::min(recent, {}, misfit);
    if (bin < 0 || is_reserved(bin)) {
      sizes_.push_back(bytes);
      return static_cast<int>(sizes_.size() - 1);
    }
    free_.erase(std::ranges::find(free_.rbegin(), free_.rend(), bin).base() - 1);
    sizes_[bin] = max(sizes_[bin], bytes);
    return bin;
  }

  void release(int bin) { free_.push_back(bin); }

  /// The address of each bin in `space`, and then the end of the last. Bins of
  /// equal size are neighbours, so that the host computes only one start and one size for them all.
  [[nodiscard]] std::vector<Address> addresses(Address::Space space) const {
    Index start = 0;
    std::vector<std::vector<size_t>> runs;
    std::map<Digest, size_t> run_of_size;
    for (size_t bin = 0; bin < sizes_.size(); ++bin) {
      const auto [run, is_new] = run_of_size.emplace(Polynomial::digest(sizes_[bin]), runs.size());
      if (is_new) runs.emplace_back();
      runs[run->second].push_back(bin);
    }
    std::vector<Address> result(sizes_.size());
    for (const std::vector<size_t>& run : runs) {
      const Index bytes = whole_lines(max(sizes_[run[0]], 1));
      for (int64_t i = 0; i < std::ssize(run); ++i) result[run[i]] = {space, start, i * bytes};
      start = start + std::ssize(run) * bytes;
    }
    result.push_back({space, start});
    return result;
  }

 private:
  std::vector<Index> sizes_;
  std::vector<int> free_;
};

/// Goes through `lives` in order. Before each begins, calls `end` with those that have ended.
void for_each_life(std::span<const Life> lives, const std::function<void(const Life&)>& begin,
                   const std::function<void(const Life&)>& end) {
  std::map<std::pair<size_t, TensorId>, const Life*> alive;
  for (const Life& life : lives) {
    while (!alive.empty() && alive.begin()->first.first < life.first)
      end(*alive.extract(alive.begin()).mapped());
    begin(life);
    alive.emplace(std::pair(life.last, life.tensor), &life);
  }
}

class BlockPlanner {
 public:
  explicit BlockPlanner(const Timeline& timeline) : timeline_(timeline) {}

  void take(const Life& life) {
    const host::Step* step = timeline_.moments[life.first].step;
    const auto misfit = [&](int number) {
      const State& block = blocks_[number];
      // What an earlier stretch left in a block is still there when this one starts.
      const bool is_busy = block.emptied_in == step && block.filled_in != step;
      return std::pair(is_busy, std::abs(std::log(block.bytes / (estimate(life.bytes) + 1))));
    };
    auto recent = free_ | std::views::reverse | std::views::take(kMostCandidates);
    int number = free_.empty() ? -1 : std::ranges::min(recent, {}, misfit);
    if (number < 0 || misfit(number).first) {
      number = plan_.count++;
      blocks_.emplace_back();
    } else {
      std::erase(free_, number);
    }
    State& block = blocks_[number];
    block.bytes = std::max(block.bytes, estimate(life.bytes) + 1);
    plan_.blocks[life.tensor] = number;
    if (std::holds_alternative<host::Launches>(*step)) {
      std::vector<host::Reserve>& reserves = plan_.reserves[step];
      if (block.filled_in != step) {
        block.reserve = reserves.size();
        reserves.push_back({life.tensor, life.bytes});
      }
      reserves[block.reserve].bytes = max(reserves[block.reserve].bytes, life.bytes);
    }
    block.filled_in = step;
  }

  void release(const Life& life) {
    free_.push_back(plan_.blocks.at(life.tensor));
    blocks_[free_.back()].emptied_in = timeline_.moments[life.last].step;
  }

  BlockPlan finish() && { return std::move(plan_); }

 private:
  struct State {
    /// An estimate of the largest tensor that the block has held.
    double bytes = 1;
    /// Where the life of its last tensor began and ended.
    const host::Step* filled_in = nullptr;
    const host::Step* emptied_in = nullptr;
    /// Its entry among the reserves of `filled_in`.
    size_t reserve = 0;
  };

  const Timeline& timeline_;
  std::vector<State> blocks_;
  std::vector<int> free_;
  BlockPlan plan_;
};

}  // namespace

Index whole_lines(const Index& bytes) {
  constexpr int64_t kCacheLine = 64;
  return ceil_div(bytes, kCacheLine) * kCacheLine;
}

Index place_in_arena(std::span<const Life> lives, Address::Space space,
                     std::map<TensorId, Address>& addresses) {
  std::vector<double> largest_from(lives.size() + 1);
  for (size_t i = lives.size(); i-- > 0;)
    largest_from[i] = std::max(largest_from[i + 1], estimate(lives[i].bytes));
  Arena arena;
  std::map<TensorId, int> bins;
  const auto take = [&](const Life& life) {
    const auto later = std::ranges::upper_bound(lives, life.first, {}, &Life::first);
    bins[life.tensor] = arena.take(life.bytes, largest_from[later - lives.begin()]);
  };
  for_each_life(lives, take, [&](const Life& life) { arena.release(bins[life.tensor]); });
  const std::vector<Address> starts = arena.addresses(space);
  for (const auto& [id, bin] : bins) addresses.emplace(id, starts[bin]);
  return starts.back().place;
}

BlockPlan place_in_blocks(std::span<const Life> lives, const Timeline& timeline) {
  BlockPlanner planner(timeline);
  for_each_life(
      lives, [&](const Life& life) { planner.take(life); },
      [&](const Life& life) { planner.release(life); });
  return std::move(planner).finish();
}

}  // namespace braze
