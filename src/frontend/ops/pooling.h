#pragma once

// Pooling over the last axes of a tensor, by a sliding window or into a given number of bins.

#include <optional>

#include "frontend/ops/indexing.h"
#include "frontend/ops/reductions.h"
#include "frontend/ops/windows.h"

namespace braze {

/// Which elements each result of a pool takes in. Either `window` or `bins` is empty.
struct Pooling {
  Window window = {};
  /// Whether the last window may reach beyond the padding.
  bool ceil_mode = false;
  /// For an adaptive pool, the number of results along each axis. Each result covers an equal share
  /// of its axis, rounded outwards.
  Shape bins = {};
};

/// The axes of `x` that are pooled. The same numbers name the tap axes of `pooled_taps`.
std::vector<int> pooled_axes(const Value& x, const Pooling& pooling);
/// `[..., *taps, *counts]`, with `fill` for each tap that lies outside `x` or outside its bin.
Value pooled_taps(const Value& x, const Pooling& pooling, const Operand& fill);

/// Where the frameworks' max pools differ.
struct PeakRules {
  /// The value of the padding. By default it is -inf, or the least integer.
  std::optional<double> padding = {};
  /// Whether the first of equal maxima gets all of the gradient. Otherwise they share it.
  bool first_takes_gradient = false;
  /// Whether a window with NaNs reports the index of its first NaN or its last. Of equal numbers,
  /// the first is always reported.
  Tie nan = Tie::First;
  /// Whether an index counts through the whole tensor, and not only through the pooled axes.
  bool indexes_whole_tensor = false;
};

Picked max_pool(const Value& x, const Pooling& pooling, const PeakRules& rules);

/// Divides by `divisor` if that is given. Otherwise it divides by the number of a window's taps
/// that lie in `x`, or if `counts_padding`, in `x` or its padding.
Value average_pool(const Value& x, const Pooling& pooling, bool counts_padding,
                   const std::optional<Value>& divisor = {});
/// The gradient for the input of `average_pool`, whose pooled axes have these `lengths`.
Value average_pool_gradient(const Value& gradient, const Shape& lengths, const Pooling& pooling,
                            bool counts_padding, const std::optional<Value>& divisor = {});

}  // namespace braze
