#pragma once

// A transposed convolution of stride s is s ordinary ones along each axis, whose results are
// interleaved. Element `q * s + r` of the result is in *phase* r, and each phase meets only some of
// the filter's taps.

#include <optional>

#include "frontend/ops/windows.h"

namespace braze {

/// `transposed_convolution`, by its phases. Nothing if the window is not fixed, or if it would take
/// too many convolutions.
std::optional<Value> convolve_phases(const Value& y, const Value& weight, const Window& window,
                                     const Index& groups, const Shape& lengths);

}  // namespace braze
