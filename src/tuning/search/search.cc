#include "tuning/search/search.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

namespace braze::tuning {
namespace {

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
  costs_[place] = ratio;
}

Point Search::random_point() {
  Point point;
  for (const int length : lengths_)
    point.push_back(std::uniform_int_distribution(0, length - 1)(random_));
  return point;
}

// A value that has been tried beside other settings comes last. Of the rest, a knob that has lost
// less often goes first, and then the value that is nearest.
std::vector<Point> Search::neighbours_of_best() const {
  const Point& best = points_[std::ranges::min_element(costs_) - costs_.begin()];
  std::multimap<std::tuple<bool, int, int>, Point> ranked;
  for (size_t axis = 0; axis < lengths_.size(); ++axis) {
    std::set<int> tried;
    for (const Point& point : points_) tried.insert(point[axis]);
    const int losses = static_cast<int>(tried.size()) - (best[axis] != points_[0][axis] ? 3 : 1);
    for (int value = 0; value < lengths_[axis]; ++value) {
      ranked.emplace(std::tuple(tried.contains(value), losses, std::abs(value - best[axis])), best)
          ->second[axis] = value;
    }
  }
  std::vector<Point> neighbours;
  for (auto& [rank, point] : ranked) neighbours.push_back(std::move(point));
  return neighbours;
}

std::optional<Point> Search::next(const std::function<bool(const Point&)>& is_worthwhile) {
  const auto take = [&](const Point& point) {
    return seen_.insert(point).second && is_worthwhile(point);
  };
  if (strategy_ == Strategy::Climb) {
    for (const Point& point : neighbours_of_best()) {
      if (take(point)) return point;
    }
  }
  for (int draw = 0; draw < kBlindDraws; ++draw) {
    if (Point point = random_point(); take(point)) return point;
  }
  return std::nullopt;
}

}  // namespace braze::tuning
