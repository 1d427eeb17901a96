#pragma once

// Fitting windows to `[batch, channels, *lengths]`, and pooling over them.

#include <cstdint>
#include <limits>
#include <vector>

#include "frontend/composites_windows.h"

namespace braze {

/// The elements from a window's first tap to its last.
Index span_of(const WindowAxis& along);
/// Sets the count and the padding, so that a window starts at each stride of `length`. An odd
/// element of padding goes after or before.
void pad_to_cover(WindowAxis& along, const Index& length, bool odd_after);
/// How many windows fit in `length` and its padding, which must be at least one. Under `ceil_mode`
/// the last may reach beyond the padding, but it starts before the end of `length`.
Index window_count(const Value& like, const WindowAxis& along, const Index& length, bool ceil_mode);

/// `[batch, channels, *sizes, *counts]`, with `fill` also where `ceil_mode` outruns the padding.
Value pooled_taps(const Value& x, Window window, bool ceil_mode, const Operand& fill);
Value average_pool(const Value& x, const Window& window, bool ceil_mode, bool counts_padding);

/// The place of a tap that lies in the padding.
inline constexpr int64_t kNowhere = std::numeric_limits<int64_t>::max();
/// The least of `places` at which `taps` have their `peak` over `axes`, which are removed.
Value first_peak(const Value& taps, const Value& peak, const Value& places,
                 const std::vector<int>& axes);

}  // namespace braze
