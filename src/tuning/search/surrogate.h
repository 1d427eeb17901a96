#pragma once

// The model that predicts the cost of points that the search has not measured.

#include <vector>

#include "tuning/search/search.h"

namespace braze::tuning {

/// A Gaussian process over a grid, fitted to the `costs` measured at `points`. Borrows `lengths`
/// and `points`.
class Surrogate {
 public:
  Surrogate(const std::vector<int>& lengths, const std::vector<Point>& points,
            const std::vector<double>& costs);

  struct Belief {
    double mean;
    double deviation;
  };
  [[nodiscard]] Belief predict(const Point& point) const;

 private:
  [[nodiscard]] double correlation(const Point& a, const Point& b) const;
  /// Solves L x = `column`, where L is the first `column.size()` rows of `factor_`.
  [[nodiscard]] std::vector<double> whitened(std::vector<double> column) const;

  const std::vector<int>& lengths_;
  const std::vector<Point>& points_;
  double mean_ = 0;
  double spread_ = 0;
  /// The rows of the Cholesky factor of the points' correlations.
  std::vector<std::vector<double>> factor_;
  std::vector<double> whitened_costs_;
};

}  // namespace braze::tuning
