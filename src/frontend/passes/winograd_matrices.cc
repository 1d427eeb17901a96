#include "frontend/passes/winograd_matrices.h"

#include <array>
#include <cmath>

namespace braze {

// The five points give a third of the rounding error that the usual 0, 1 and 2 do, and every entry
// of A and B is still exact in a float.
WinogradMatrices::WinogradMatrices(int results)
    : points_(results == 2 ? std::vector<double>{0, 1, -1}
                           : std::vector<double>{0, 0.625, -0.625, 1.5, -1.5}) {}

double WinogradMatrices::power_at(int point, int power, int terms) const {
  if (point < std::ssize(points_)) return std::pow(points_[point], power);
  return power == terms - 1 ? 1 : 0;
}

// Each row has the coefficients of the polynomial that is 0 at the other finite points.
Tensor WinogradMatrices::input_transform() const {
  Tensor matrix(DType::F32, {inputs(), inputs()});
  for (int i = 0; i < inputs(); ++i) {
    std::vector<double> row(inputs());
    row[0] = 1;
    for (int j = 0; j < std::ssize(points_); ++j) {
      for (int k = inputs() - 1; j != i && k >= 0; --k)
        row[k] = (k > 0 ? row[k - 1] : 0) - points_[j] * row[k];
    }
    for (int k = 0; k < inputs(); ++k) matrix.set_real(i * inputs() + k, row[k]);
  }
  return matrix;
}

Tensor WinogradMatrices::result_transform() const {
  Tensor matrix(DType::F32, {results(), inputs()});
  for (int i = 0; i < results(); ++i) {
    for (int point = 0; point < inputs(); ++point)
      matrix.set_real(i * inputs() + point, power_at(point, i, results()));
  }
  return matrix;
}

Tensor WinogradMatrices::transformed(const Tensor& filters) const {
  // G also absorbs the divisions that interpolation needs.
  std::vector<std::array<double, kTaps>> g(inputs());
  for (int i = 0; i < inputs(); ++i) {
    for (int tap = 0; tap < kTaps; ++tap) {
      g[i][tap] = power_at(i, tap, kTaps);
      for (int j = 0; i < std::ssize(points_) && j < std::ssize(points_); ++j)
        g[i][tap] /= j == i ? 1 : points_[i] - points_[j];
    }
  }
  const int64_t channels = filters.shape()[1];
  const int64_t outputs = filters.shape().back();
  Tensor result(DType::F32, {inputs(), inputs(), channels, outputs});
  const auto source = filters.elements<float>();
  auto target = result.elements<float>().begin();
  for (int point = 0; point < inputs() * inputs(); ++point) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      std::vector<double> sums(outputs);
      for (int tap = 0; tap < kTaps * kTaps; ++tap) {
        const double factor = g[point / inputs()][tap / kTaps] * g[point % inputs()][tap % kTaps];
        const auto row = source.subspan((channel * kTaps * kTaps + tap) * outputs, outputs);
        for (int64_t i = 0; i < outputs; ++i) sums[i] += factor * row[i];
      }
      for (const double sum : sums) *target++ = static_cast<float>(sum);
    }
  }
  return result;
}

}  // namespace braze
