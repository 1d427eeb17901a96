#pragma once

// Choosing the next point of a grid to measure. It knows nothing of kernels.

#include <functional>
#include <optional>
#include <random>
#include <set>
#include <vector>

namespace braze::tuning {

/// A position along each axis of the grid.
using Point = std::vector<int>;

enum class Strategy : uint8_t {
  Learn,
  /// The yardstick: uniform draws, with no learning and no cost model.
  Random,
};

class Search {
 public:
  /// `lengths` are those of the grid's axes. Costs are relative to that of `start`.
  Search(std::vector<int> lengths, const Point& start, Strategy strategy, uint32_t seed);

  /// `ratio` is the point's cost over the start's. It replaces any earlier one.
  void observe(const Point& point, double ratio);

  /// The most promising point that was neither observed nor offered before, and that
  /// `is_worthwhile`.
  std::optional<Point> next(const std::function<bool(const Point&)>& is_worthwhile);

 private:
  /// Each of its positions is drawn anew with this `chance`.
  Point scrambled(Point point, double chance);
  [[nodiscard]] std::vector<Point> neighbourhood();

  std::vector<int> lengths_;
  Strategy strategy_;
  std::mt19937 random_;
  std::vector<Point> points_;
  /// For each of `points_`, the logarithm of its ratio.
  std::vector<double> costs_;
  std::set<Point> seen_;
};

}  // namespace braze::tuning
