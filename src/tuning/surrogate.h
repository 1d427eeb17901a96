#pragma once

#include <vector>

#include "tuning/search.h"

namespace braze::tuning {

/// A Gaussian process over a grid: what costs are to be expected, given those that were measured.
/// It borrows `lengths` and `points`.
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
  /// Multiplies `column` by the inverse of as many rows of the factor as it has elements.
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
