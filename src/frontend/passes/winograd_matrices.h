#pragma once

// Winograd's method gives a row of results of a filter g of 3 taps, over inputs d, as
//
//   A (G g * B d)
//
// where G and A come from evaluating polynomials at a few points, and B from interpolating through
// them. With both axes so transformed, a tile of 2 by 2 results takes 16 products over the channels
// in place of 36, and one of 4 by 4 takes 36 in place of 144.

#include <vector>

#include "braze/tensor.h"

namespace braze {

class WinogradMatrices {
 public:
  static constexpr int kTaps = 3;

  /// For tiles of 2 or 4 results on a side.
  explicit WinogradMatrices(int results);

  [[nodiscard]] int results() const { return inputs() - kTaps + 1; }
  [[nodiscard]] int inputs() const { return static_cast<int>(points_.size()) + 1; }

  /// B, as float32 `[inputs, inputs]`.
  [[nodiscard]] Tensor input_transform() const;
  /// A, as float32 `[results, inputs]`.
  [[nodiscard]] Tensor result_transform() const;
  /// Applies G along both axes. `filters` is float32 `[1, channels, 3, 3, outputs]`, and the result
  /// is `[inputs, inputs, channels, outputs]`.
  [[nodiscard]] Tensor transformed(const Tensor& filters) const;

 private:
  /// The value of x to the `power` at point `point`, in a polynomial of `terms` terms.
  [[nodiscard]] double power_at(int point, int power, int terms) const;

  /// The finite points. The last point is infinity.
  std::vector<double> points_;
};

}  // namespace braze
