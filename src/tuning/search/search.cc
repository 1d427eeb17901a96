#include "tuning/search/search.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "tuning/search/surrogate.h"

namespace braze::tuning {
namespace {

/// Ratios are clamped to this: how bad a bad point is says nothing about where the good ones are.
constexpr double kWorstRatio = 1.4;
/// Points are ranked by their predicted mean less this many standard deviations.
constexpr double kOptimism = 1;
constexpr size_t kLeaders = 3;
constexpr int kJumps = 32;
constexpr int kBlindDraws = 300;

}  // namespace

Search::Search(std::vector<int> lengths, const Point& start, Strategy strategy, uint32_t seed)
    : lengths_(std::move(lengths)), strategy_(strategy), random_(seed) {
  observe(start, 1);
}

void Search::observe(const Point& point, double ratio) {
  seen_.insert(point);
  const size_t place = std::ranges::find(points_, point) - points_.begin();
  if (place == points_.size()) {
    points_.push_back(point);
    costs_.emplace_back();
  }
  costs_[place] = std::log(std::min(ratio, kWorstRatio));
}

Point Search::scrambled(Point point, double chance) {
  for (size_t axis = 0; axis < point.size(); ++axis) {
    if (std::bernoulli_distribution(chance)(random_))
      point[axis] = std::uniform_int_distribution(0, lengths_[axis] - 1)(random_);
  }
  return point;
}

/// The candidates: every point that differs from one of the best few in a single knob, and some
/// random jumps that change several knobs.
std::vector<Point> Search::neighbourhood() {
  std::vector<size_t> leaders(points_.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  std::ranges::sort(leaders, {}, [&](size_t i) { return std::pair(costs_[i], i); });
  leaders.resize(std::min(leaders.size(), kLeaders));
  std::vector<Point> found;
  for (const size_t leader : leaders) {
    for (size_t axis = 0; axis < lengths_.size(); ++axis) {
      for (int position = 0; position < lengths_[axis]; ++position)
        found.emplace_back(points_[leader])[axis] = position;
    }
    // Jumps wait until there are more measurements than knobs. Before that, the surrogate could not
    // tell which of the changed knobs had the effect.
    for (int jump = 0; jump < kJumps && points_.size() > lengths_.size(); ++jump)
      found.push_back(scrambled(points_[leader], 0.4));
  }
  return found;
}

std::optional<Point> Search::next(const std::function<bool(const Point&)>& is_worthwhile) {
  const auto take = [&](const Point& point) {
    return seen_.insert(point).second && is_worthwhile(point);
  };
  if (strategy_ == Strategy::Learn && !lengths_.empty()) {
    const Surrogate surrogate(lengths_, points_, costs_);
    std::multimap<double, Point> by_hope;
    for (const Point& point : neighbourhood()) {
      if (seen_.contains(point)) continue;
      const auto [mean, deviation] = surrogate.predict(point);
      by_hope.emplace(mean - kOptimism * deviation, point);
    }
    for (const auto& [hope, point] : by_hope) {
      if (take(point)) return point;
    }
  }
  for (int draw = 0; draw < kBlindDraws; ++draw) {
    if (Point point = scrambled(points_[0], 1); take(point)) return point;
  }
  return std::nullopt;
}

}  // namespace braze::tuning
