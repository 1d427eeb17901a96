#pragma once

// Reductions and scans, beyond those of `braze/ops.h`. Reduced axes stay, with size 1, except in
// `total`.

#include <cstdint>
#include <vector>

#include "braze/ops.h"

namespace braze {

/// The sum of all the elements, with no axes.
Value total(const Value& x);
Value log_sum_exp(const Value& x, const std::vector<int>& axes);
/// `sum(abs(x)^order)^(1/order)`, for an `order` that is finite and not 0. As in PyTorch, the
/// gradient is 0 for an element that is 0, and for every element of a norm that is 0.
Value p_norm(const Value& x, double order, const std::vector<int>& axes);
/// `p_norm`, for any order. Order 0 counts the elements that are not 0. An infinite order gives the
/// extreme magnitude, and each element that has it gets the whole gradient, as in Paddle.
Value vector_norm(const Value& x, double order, const std::vector<int>& axes);

/// Which of several equal extremes to report.
enum class Tie : uint8_t { First, Last };

/// As `argmax` and `argmin`, with a choice between ties.
Value position_of_max(const Value& x, int axis, Tie tie);
Value position_of_min(const Value& x, int axis, Tie tie);
/// The least of `places` at which `x` equals its `peak` over `axes`. If the peak is NaN, `nan`
/// chooses between the least and the greatest place that holds a NaN.
Value place_of_peak(const Value& x, const Value& peak, const Value& places,
                    const std::vector<int>& axes, Tie nan = Tie::First);
/// `reduce_max`, whose gradient all goes to the first of equal elements.
Value first_maximum(const Value& x, const std::vector<int>& axes);

struct ScanOrder {
  /// Whether the scan starts at the end of the axis.
  bool is_reversed = false;
  /// Whether each result leaves out the element at its own position.
  bool is_exclusive = false;
};

Value running_sum(const Value& x, int axis, const ScanOrder& order);
Value running_product(const Value& x, int axis, const ScanOrder& order);

}  // namespace braze
