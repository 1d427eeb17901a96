#pragma once

// The weights that go before and after a Fourier transform. All are float64.

#include <vector>

#include "braze/ops.h"
#include "ir/index/index.h"

namespace braze {

/// The window `a0 - a1 cos(t) + a2 cos(2t) - ...`, such as Hann's, in the model of `like`. The
/// angle `t` completes its turn at the last element, or just after that if the window
/// `is_periodic`.
Value cosine_window(const Value& like, const Index& size, const std::vector<double>& coefficients,
                    bool is_periodic);

/// `[length / 2 + 1, bands]`: triangles of height 1 over the frequencies of a one-sided transform
/// of `length`, as ONNX defines them. They are evenly spread on the mel scale, from `lowest`
/// towards `highest`. These two scalars are in the unit of the sampling `rate`, which is hertz.
Value mel_weights(const Index& bands, const Index& length, const Value& rate, const Value& lowest,
                  const Value& highest);

}  // namespace braze
