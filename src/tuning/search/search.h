#pragma once

// Chooses the next point of a grid to measure. The search knows nothing of kernels.

#include <functional>
#include <optional>
#include <random>
#include <set>
#include <vector>

namespace braze::tuning {

/// A position along each axis of the grid.
using Point = std::vector<int>;

enum class Strategy : uint8_t {
  /// Turns one knob of the best point at a time.
  Climb,
  /// Uniform draws, with no cost model: the baseline to compare Climb with.
  Random,
};

class Search {
 public:
  /// `lengths` has the length of each axis of the grid. Costs are relative to the cost of `start`.
  Search(std::vector<int> lengths, const Point& start, Strategy strategy, uint32_t seed);

  /// `ratio` is the cost of `point` over the start's. It replaces any earlier ratio for `point`.
  void observe(const Point& point, double ratio);

  /// The most promising point that passes `is_worthwhile` and was neither observed nor offered
  /// before. Returns nothing if no such point is found.
  std::optional<Point> next(const std::function<bool(const Point&)>& is_worthwhile);

 private:
  Point random_point();
  /// The points that differ from the best in one knob, the most promising first.
  [[nodiscard]] std::vector<Point> neighbours_of_best() const;

  std::vector<int> lengths_;
  Strategy strategy_;
  std::mt19937 random_;
  std::vector<Point> points_;
  /// For each of `points_`, its ratio.
  std::vector<double> costs_;
  std::set<Point> seen_;
};

}  // namespace braze::tuning
