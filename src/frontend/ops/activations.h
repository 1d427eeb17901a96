#pragma once

// Activation functions, beyond those of `braze/ops.h`.

#include <cstdint>

#include "braze/ops.h"

namespace braze {

/// Which piece of a function holds at a kink, and so gives the gradient there.
enum class Side : uint8_t { Left, Right };

/// `x` where it is positive, and `x * slope` where it is negative.
Value leaky_relu(const Value& x, const Operand& slope = 0.01,
                 Side at_zero = Side::Right);  // braze.ops
/// `x` where it is above `threshold`, and `otherwise` elsewhere.
Value thresholded_relu(const Value& x, double threshold, double otherwise = 0);
/// `scale` times: `x` where it is positive, and `alpha * expm1(x * input_scale)` elsewhere.
Value elu(const Value& x, const Operand& alpha, const Operand& scale = 1,
          const Operand& input_scale = 1);
/// `x` where it is not negative, and `alpha * expm1(x / alpha)` elsewhere.
Value celu(const Value& x, double alpha);

/// A clamp that passes no gradient at its bounds.
Value hard_tanh(const Value& x, double low, double high);
/// `x * slope + offset`, clamped between 0 and 1.
Value hard_sigmoid(const Value& x, double slope, double offset);
/// `x * hard_sigmoid(x, 1/6, 1/2)`. At -3 and 3, the gradient is that of the outer piece.
Value hard_swish(const Value& x);

/// `x / (1 + abs(x))`
Value softsign(const Value& x);
/// `outer * tanh(inner * x)`
Value scaled_tanh(const Value& x, double outer, double inner);
/// `softplus(x * beta) / beta`, but `x` itself once `x * beta` is above `threshold`.
Value scaled_softplus(const Value& x, double beta, double threshold);
Value log_sigmoid(const Value& x);
/// `x * tanh(softplus(x))`, where the softplus is `x` itself above `threshold`.
Value mish(const Value& x, double threshold);
/// `x * sigmoid(x * alpha)`
Value swish(const Value& x, double alpha);
/// `swish(gate, alpha) * x`
Value swiglu(const Value& gate, const Value& x, double alpha = 1);

/// 0 within `threshold` of zero; elsewhere `x`, moved towards zero by `bias`. An integer result is
/// truncated, and wraps.
Value shrink(const Value& x, double threshold, double bias);
/// 0 where `abs(x)` is below `threshold`, and `x` elsewhere.
Value hard_shrink(const Value& x, double threshold);
/// As `shrink` with `bias` equal to `threshold`, except that NaN stays NaN.
Value soft_shrink(const Value& x, double threshold);
/// `x - tanh(x)`
Value tanh_shrink(const Value& x);

}  // namespace braze
