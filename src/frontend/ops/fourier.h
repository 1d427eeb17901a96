#pragma once

// Discrete Fourier transforms. The last axis of a signal or a spectrum holds the *parts* of each
// number: one if it is real, and two if it is complex.

#include <optional>

#include "braze/ops.h"
#include "ir/index/index.h"

namespace braze {

struct Fourier {
  /// The signal is cut to this length, or padded to it with zeros.
  Index length;
  bool is_inverse = false;
  /// Whether the signal is real, and its spectrum has only the first `length / 2 + 1` numbers.
  bool is_one_sided = false;
};

/// The transform along `axis`. An inverse one divides by the length.
///
/// A long transform of fixed length takes O(n log n) time. One of symbolic length takes O(n^2).
Value fourier_transform(const Value& x, int axis, const Fourier& how);

/// The transforms of frames that start `step` apart, each multiplied by `window` if there is one.
/// `[batch, samples, parts]` gives `[batch, frames, frequencies, 2]`.
Value short_time_transform(const Value& x, const Index& step, const std::optional<Value>& window,
                           const Fourier& how);

}  // namespace braze
