#include "tuning/search/surrogate.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace braze::tuning {
namespace {

/// The standard deviation of one measured cost.
constexpr double kNoise = 0.02;
/// The least standard deviation that costs are assumed to have across the grid.
constexpr double kLeastSpread = 0.05;

double inner_product(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

Surrogate::Surrogate(const std::vector<int>& lengths, const std::vector<Point>& points,
                     const std::vector<double>& costs)
    : lengths_(lengths), points_(points) {
  const auto count = static_cast<double>(costs.size());
  mean_ = std::reduce(costs.begin(), costs.end()) / count;
  std::vector<double> centred = costs;
  for (double& cost : centred) cost -= mean_;
  spread_ = std::max(std::sqrt(inner_product(centred, centred) / count), kLeastSpread);

  for (size_t i = 0; i < points.size(); ++i) {
    std::vector<double> row(i);
    for (size_t j = 0; j < i; ++j) row[j] = correlation(points[i], points[j]);
    row = whitened(std::move(row));
    row.push_back(std::sqrt(1 + std::pow(kNoise / spread_, 2) - inner_product(row, row)));
    factor_.push_back(std::move(row));
  }
  whitened_costs_ = whitened(centred);
}

/// The mean of two terms. The additive term models one independent effect for each knob, which a
/// few points are enough to learn. The product term models how knobs interact.
double Surrogate::correlation(const Point& a, const Point& b) const {
  double sum = 0;
  double product = 1;
  for (size_t axis = 0; axis < a.size(); ++axis) {
    const double distance = std::abs(a[axis] - b[axis]) / static_cast<double>(lengths_[axis]);
    const double alike = std::exp(-2 * distance);
    sum += alike;
    product *= alike;
  }
  return (sum / static_cast<double>(a.size()) + product) / 2;
}

std::vector<double> Surrogate::whitened(std::vector<double> column) const {
  for (size_t i = 0; i < column.size(); ++i) {
    const std::vector<double>& row = factor_[i];
    column[i] = (column[i] - std::inner_product(row.begin(), row.end() - 1, column.begin(), 0.0)) /
                row.back();
  }
  return column;
}

Surrogate::Belief Surrogate::predict(const Point& point) const {
  std::vector<double> column;
  column.reserve(points_.size());
  for (const Point& known : points_) column.push_back(correlation(point, known));
  column = whitened(std::move(column));
  return {mean_ + inner_product(column, whitened_costs_),
          spread_ * std::sqrt(std::max(1 - inner_product(column, column), 0.0))};
}

}  // namespace braze::tuning
